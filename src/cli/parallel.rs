//! Spreads work on a large input over the processor's cores.

use std::{io, panic, thread};

/// As much as the main thread usually has, since the parsers recurse.
const STACK_BYTES: usize = 8 << 20;

/// Gives each part a thread, and keeps their order.
pub fn map<T: Send, R: Send>(
    parts: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Sync,
) -> io::Result<Vec<R>> {
    thread::scope(|scope| {
        let start = |part| {
            let thread = thread::Builder::new().stack_size(STACK_BYTES);
            thread.spawn_scoped(scope, || work(part))
        };
        let running: Vec<_> = parts.into_iter().map(start).collect::<io::Result<_>>()?;
        let ended = running.into_iter().map(|thread| thread.join());
        Ok(Vec::from_iter(ended.map(|result| {
            result.unwrap_or_else(|cause| panic::resume_unwind(cause))
        })))
    })
}
