//! Runs whole jobs side by side in lanes. A lane does one job at a time, with its own share of the threads.
//!
//! In one shared pool, a thread that waits inside a small kernel would start another whole job on top of it.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::util::error::{Error, Result};

/// Does `work(lane, job)` for every job, starting them in order. After a failure no new job starts.
pub fn map<Job: Sync, Done: Send>(
    jobs: &[Job],
    lanes: usize,
    work: impl Fn(usize, &Job) -> Result<Done> + Sync,
) -> Result<Vec<Done>> {
    let pools = thread_pools(lanes.min(jobs.len()).max(1))?;
    let next = AtomicUsize::new(0);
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
    let mut results = Vec::new();
    std::thread::scope(|scope| {
        let run_lane = &run_lane;
        let mut running = Vec::new();
        for (lane, pool) in pools.iter().enumerate() {
            running.push(scope.spawn(move || pool.install(|| run_lane(lane))));
        }
        for lane in running {
            match lane.join() {
                Ok(done) => results.extend(done),
                Err(panic) => std::panic::resume_unwind(panic),
            }
        }
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// A pool for each lane, with an equal share of the current pool's threads.
fn thread_pools(lanes: usize) -> Result<Vec<ThreadPool>> {
    let threads = (rayon::current_num_threads() / lanes).max(1);
    let start = |_| {
        let pool = ThreadPoolBuilder::new().num_threads(threads).build();
        pool.map_err(|cause| Error::Incomplete(format!("cannot start threads: {cause}")))
    };
    (0..lanes).map(start).collect()
}
