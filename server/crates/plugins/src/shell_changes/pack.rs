//! Reads, hashes and compresses files, on all processors if there are many.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use super::Fallible;
use crate::disk::read_now;

/// Files that a thread takes at a time.
const BATCH: usize = 16;
/// Threads that wait for a cold disk need no processor.
const MIN_THREADS: usize = 4;
/// One thread stores what they make, and more would only wait for it.
const MAX_THREADS: usize = 8;

#[derive(Default)]
pub struct Packer(Option<zstd::bulk::Compressor<'static>>);

impl Packer {
    /// A file's hash and its compressed content.
    pub fn pack(&mut self, path: &Path) -> Option<([u8; 32], Vec<u8>)> {
        let bytes = read_now(path).ok()??;
        if self.0.is_none() {
            self.0 = zstd::bulk::Compressor::new(1).ok();
        }
        let mut packed = self.0.as_mut()?.compress(&bytes).ok()?;
        packed.shrink_to_fit();
        Some((blake3::hash(&bytes).into(), packed))
    }
}

/// Hands what `read` makes of each item to `store`, on this thread and in about their order.
pub fn each<T: Sync, R: Send>(
    items: &[T],
    read: impl Fn(&T, &mut Packer) -> R + Sync,
    mut store: impl FnMut(&T, R) -> Fallible<()>,
) -> Fallible<()> {
    if items.len() <= 4 * BATCH {
        let mut packer = Packer::default();
        return items
            .iter()
            .try_for_each(|item| store(item, read(item, &mut packer)));
    }
    let threads = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .clamp(MIN_THREADS, MAX_THREADS);
    let (next, read) = (&AtomicUsize::new(0), &read);
    std::thread::scope(|scope| {
        let (sender, done) = mpsc::sync_channel(threads);
        for sender in vec![sender; threads] {
            scope.spawn(move || {
                let mut packer = Packer::default();
                while let Some(batch) = items
                    .chunks(BATCH)
                    .nth(next.fetch_add(1, Ordering::Relaxed))
                {
                    let made = batch.iter().map(|item| (item, read(item, &mut packer)));
                    if sender.send(Vec::from_iter(made)).is_err() {
                        return;
                    }
                }
            });
        }
        done.into_iter()
            .flatten()
            .try_for_each(|(item, made)| store(item, made))
    })
}
