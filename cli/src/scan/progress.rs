//! The progress bar, for a person who is watching standard error.

use std::io::{self, IsTerminal};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};

use crate::base::log;
use crate::model::finding::Grade;
use crate::model::tally::Tally;
use crate::output::Output;
use crate::registry;

/// The frames of the bar. It sweeps instead of filling, since a cluster does not say beforehand
/// how many objects it has.
const FRAMES: [&str; 9] = [
    "==    ", " ==   ", "  ==  ", "   == ", "    ==", "   == ", "  ==  ", " ==   ", "======",
];
const FRAME_TIME: Duration = Duration::from_millis(100);

/// Shows how many objects have been checked. It leaves nothing on the screen when dropped.
pub struct Progress(Option<ProgressBar>);

impl Progress {
    /// Shows the bar if standard error is a terminal that no output is being written to.
    pub fn start(outputs: &[Output]) -> Self {
        let screen_in_use =
            outputs.iter().any(Output::streams_to_stdout) && io::stdout().is_terminal();
        let wanted =
            io::stderr().is_terminal() && log::format() == log::Format::Text && !screen_in_use;
        Progress(wanted.then(bar))
    }

    /// Updates the counts on the bar.
    pub fn show(&self, tally: &Tally) {
        if let Some(bar) = &self.0 {
            bar.set_position(tally.objects);
            bar.set_message(tally.counts().of(Grade::Fail).to_string());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.0 {
            bar.finish_and_clear();
        }
    }
}

/// Writes how far the reading of images has come, which goes on while no object is finished.
fn show_registry_requests(_: &ProgressState, line: &mut dyn std::fmt::Write) {
    let requests = registry::requests_answered();
    if requests > 0 {
        let _ = write!(line, "{requests} registry requests, ");
    }
}

fn bar() -> ProgressBar {
    let style = ProgressStyle::with_template(
        "[{spinner}] {human_pos} objects checked, {msg} failures, {registry}{elapsed}",
    );
    let style = style
        .unwrap_or_else(|_| ProgressStyle::default_spinner())
        .with_key("registry", show_registry_requests)
        .tick_strings(&FRAMES);
    let bar = ProgressBar::new_spinner()
        .with_style(style)
        .with_message("0");
    bar.enable_steady_tick(FRAME_TIME);
    bar
}
