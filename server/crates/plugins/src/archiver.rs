//! Archives idle sessions in the background of a process that has been running for a while.

use std::time::Duration;

use belay_kernel::{Mount, NoConfig, Plugin, Result, seams};
use belay_seams::Store;
use tokio::time::sleep;

const FIRST: Duration = Duration::from_secs(30);
const AGAIN: Duration = Duration::from_secs(6 * 3600);
/// Between two packs, so that no session waits long for the log.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Archiver;

impl Plugin for Archiver {
    const ID: &str = "archiver";
    const NEEDS: &[&str] = seams![dyn Store];
    type Config = NoConfig;

    fn mount(&self, cx: &mut Mount, _: NoConfig) -> Result<()> {
        let store = std::sync::Arc::downgrade(&cx.need::<dyn Store>()?);
        cx.spawn(async move {
            sleep(FIRST).await;
            while let Some(store) = store.upgrade() {
                let packed = tokio::task::spawn_blocking(move || store.archive_some()).await;
                if let Ok(Err(error)) = &packed {
                    tracing::warn!("cannot archive: {error}");
                }
                sleep(if let Ok(Ok(true)) = packed {
                    PAUSE
                } else {
                    AGAIN
                })
                .await;
            }
        });
        Ok(())
    }
}
