//! `script` gives the program a terminal.

use super::{labelled, shell};
use crate::sandbox::Run;

const RED_FAILED: &str = "\u{1b}[31mfailed\u{1b}[0m";

/// What the terminal was sent.
fn screen(command: &str) -> String {
    let run = Run::of(
        &mut shell(&labelled(), &format!("script -qec '{command}' /dev/null")),
        "",
    );
    assert_eq!(run.code, 1, "{run}");
    run.stdout
}

#[test]
fn a_terminal_gets_colour_unless_it_is_refused() {
    assert!(screen("$KYVERNO apply labels.yaml -r bad.yaml --view full").contains(RED_FAILED));
    assert!(
        screen("$KYVERNO apply labels.yaml -r bad.yaml --table")
            .contains("\u{1b}[31mFail\u{1b}[0m")
    );
    for (before, after) in [
        ("NO_COLOR=1", ""),
        ("TERM=dumb", ""),
        ("", "--remove-color"),
    ] {
        let shown = screen(&format!(
            "{before} $KYVERNO apply labels.yaml -r bad.yaml --view full {after} 2>/dev/null"
        ));
        assert!(
            shown.contains("bad failed:") && !shown.contains('\u{1b}'),
            "{shown:?}"
        );
    }
}

#[test]
fn progress_is_shown_on_standard_error_and_wiped() {
    let shown = screen("$KYVERNO apply labels.yaml -r bad.yaml -p > /dev/null");
    assert!(
        shown.contains("objects checked") && shown.ends_with("\u{1b}[2K"),
        "{shown:?}"
    );
    assert_eq!(
        screen("$KYVERNO apply labels.yaml -r bad.yaml -p --log-format json > /dev/null"),
        ""
    );
}
