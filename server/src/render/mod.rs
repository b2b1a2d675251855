//! Events and reports as text for people.

mod screen;
mod transcript;

pub use belay_session::display::{self as text, turn_problem};
pub use screen::Screen;
pub use transcript::Transcript;

/// Only the terminal's own palette, so that light and dark themes both work.
pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const BOLD: Style = Style::new().bold();
    pub const DIM: Style = Style::new().dimmed();
    pub const ACCENT: Style = AnsiColor::Cyan.on_default();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const WARN: Style = AnsiColor::Yellow.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
}
