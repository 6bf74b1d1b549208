//! Runs whole jobs side by side, each with its own share of the threads.
//!
//! In one shared pool, a thread that waits inside a small kernel would start another whole job on top of it.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::util::error::{Error, Result};

/// Does `work(lane, job)` for every job, starting them in order. After a failure no new job starts.
pub fn map<Job: Sync, Done: Send>(
    jobs: &[Job],
    lanes: usize,
    work: impl Fn(usize, &Job) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    let lanes = lanes.min(jobs.len()).max(1);
    let (threads, next) = (
        (rayon::current_num_threads() / lanes).max(1),
        AtomicUsize::new(0),
    );
    let run_lane = |lane: usize| {
        let mut results = Vec::new();
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(job) = jobs.get(index) else {
                return results;
            };
            let result = work(lane, job);
            if result.is_err() {
                next.store(jobs.len(), Ordering::Relaxed);
            }
            results.push((index, result));
        }
    };
    let pools = (0..lanes).map(|_| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    let pools: Vec<_> = pools
        .collect::<std::result::Result<_, _>>()
        .map_err(|cause| Error::Incomplete(format!("cannot start threads: {cause}")))?;
    let mut results: Vec<_> = std::thread::scope(|scope| {
        let run_lane = &run_lane;
        let running: Vec<_> = pools
            .iter()
            .enumerate()
            .map(|(lane, pool)| scope.spawn(move || pool.install(|| run_lane(lane))))
            .collect();
        running
            .into_iter()
            .flat_map(|lane| {
                lane.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
