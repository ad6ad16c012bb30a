//! SIGINT and SIGTERM.
//!
//! A scan that is under way gets a moment to close its reports. At any other time, or if it is
//! stuck on its output, the process ends here.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fs, process, thread};

use crossbeam_channel::{Receiver, Sender};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::log::{self, Level};

pub const MESSAGE: &str = "interrupted: the scan is partial";
const GRACE: Duration = Duration::from_secs(1);

struct State {
    listener: Option<Sender<()>>,
    drafts: Vec<PathBuf>,
}

static STATE: Mutex<State> = Mutex::new(State {
    listener: None,
    drafts: Vec::new(),
});

/// Takes over both signals. Where that fails they keep their default, which also ends the process.
pub fn handle_signals() {
    let Ok(mut signals) = Signals::new([SIGINT, SIGTERM]) else {
        return;
    };
    thread::spawn(move || {
        signals.forever().next();
        let heard = state()
            .listener
            .as_ref()
            .is_some_and(|listener| listener.try_send(()).is_ok());
        if heard {
            thread::sleep(GRACE);
        }
        // Held to the end, so that no further draft is begun.
        let state = state();
        for draft in &state.drafts {
            let _ = fs::remove_file(draft);
        }
        // Standard error may be the very pipe that is stuck.
        let (said, done) = crossbeam_channel::bounded::<()>(0);
        thread::spawn(move || {
            log::write(Level::Incomplete, MESSAGE, "");
            drop(said);
        });
        let _ = done.recv_timeout(GRACE);
        process::exit(2);
    });
}

/// A channel on which a signal arrives as a message.
pub fn listen() -> Receiver<()> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    state().listener = Some(sender);
    receiver
}

/// Removes an unfinished file, should the process end without unwinding.
pub fn remove_on_exit(draft: &Path) {
    state().drafts.push(draft.to_owned());
}

fn state() -> MutexGuard<'static, State> {
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}
