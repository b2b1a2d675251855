//! Child processes: the other half of the execution world.

seam!(dyn Subprocess => "subprocess");

pub trait Subprocess: Send + Sync {}
