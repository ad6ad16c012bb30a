//! Scans under seeded schedules of faults.

use std::thread;
use std::time::Duration;

use fastrand::Rng;

use super::faults::{clean, through};
use crate::support::{Action, ApiServer, Fault, Proxy, results};

const SCANS: u64 = 200;

/// Scans mostly wait between retries, so several run at once.
const THREADS: u64 = 8;

const LISTS: [&str; 3] = ["/pods", "/cracks", "/configmaps"];
const OTHER_PATHS: [&str; 4] = [
    "/api",
    "/apis",
    "/namespaces/faults",
    "/namespaces/faults-b",
];

/// A fault that every scan must survive.
fn passing_fault(rng: &mut Rng) -> Fault {
    let is_list = rng.u8(..3) > 0;
    let action = match rng.u8(..if is_list { 10 } else { 7 }) {
        0 | 1 => Action::Status(rng.choice([429, 500, 502, 503, 504]).unwrap()),
        2 => Action::Throttle(0),
        3 => Action::Cut,
        4 => Action::HangUp,
        5 => Action::Garbage,
        6 => Action::Delay(Duration::from_millis(rng.u64(..30))),
        7 => Action::EmptyPage,
        _ => Action::Expire {
            resumable: rng.bool(),
        },
    };
    let path = if is_list {
        rng.choice(LISTS)
    } else {
        rng.choice(OTHER_PATHS)
    };
    action
        .on(path.unwrap())
        .after(rng.usize(..if is_list { 3 } else { 1 }))
        .times(rng.usize(1..3))
}

/// A fault that may leave the scan incomplete.
fn harsh_fault(rng: &mut Rng) -> Fault {
    let actions = [
        Action::Status(500),
        Action::Status(403),
        Action::Status(401),
        Action::Cut,
        Action::Truncate,
    ];
    let path = rng.choice([&LISTS[..], &OTHER_PATHS].concat()).unwrap();
    let times = rng.choice([1, usize::MAX, usize::MAX]).unwrap();
    rng.choice(actions)
        .unwrap()
        .on(path)
        .after(rng.usize(..2))
        .times(times)
}

/// Whether the scan was complete.
fn check(seed: u64) -> bool {
    let rng = &mut Rng::with_seed(seed);
    let is_harsh = rng.u8(..4) == 0;
    let mut faults: Vec<_> = (0..rng.u8(1..5)).map(|_| passing_fault(rng)).collect();
    faults.extend(is_harsh.then(|| harsh_fault(rng)));
    let patience = if is_harsh { "500ms" } else { "2m" };
    let args = format!("--concurrent {} --retry-timeout {patience}", rng.u8(1..5));
    let run = through(
        &Proxy::start(ApiServer::shared(), faults),
        rng.usize(3..10),
        &args,
    );
    let mut found = results(&run);
    if is_harsh && run.code == 2 {
        assert!(run.stderr.contains("incomplete: "), "seed {seed}\n{run}");
        // What was reported is still right, in order, and there once.
        found.retain(|result| !result.starts_with("error"));
        let mut remaining = clean().iter();
        assert!(
            found
                .iter()
                .all(|result| remaining.any(|expected| expected == result)),
            "seed {seed}\n{run}"
        );
        return false;
    }
    assert_eq!(
        (run.code, found.as_slice()),
        (1, clean()),
        "seed {seed}\n{}",
        run.stderr
    );
    true
}

#[test]
fn each_scan_gives_the_clean_results_or_says_that_it_is_incomplete() {
    clean();
    let count_incomplete = |first: u64| {
        (first..SCANS)
            .step_by(THREADS as usize)
            .filter(|seed| !check(*seed))
            .count()
    };
    let incomplete: usize = thread::scope(|scope| {
        let workers: Vec<_> = (0..THREADS)
            .map(|first| scope.spawn(move || count_incomplete(first)))
            .collect();
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    assert!(
        incomplete >= 10,
        "the harsh faults struck only {incomplete} scans"
    );
}
