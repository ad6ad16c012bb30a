use std::fs::File;
use std::io::Read;
use std::process::{Child, Command, Stdio};

use super::{labelled, many_pods, names_in, shell};
use crate::sandbox::{Run, Sandbox};

const PARTIAL: &str = "incomplete: interrupted: the scan is partial\n";

fn spawn(sandbox: &Sandbox, args: &str) -> Child {
    sandbox
        .command(args)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn send(signal: &str, child: &Child) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -{signal} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

/// Signals the program while it waits to read the named pipe `stalled.yaml`.
fn interrupt_when_stalled(sandbox: &Sandbox, args: &str, signal: &str) -> Run {
    assert!(
        shell(sandbox, "mkfifo stalled.yaml")
            .status()
            .unwrap()
            .success()
    );
    let child = spawn(sandbox, args);
    let _silent_writer = File::options()
        .write(true)
        .open(sandbox.path("stalled.yaml"))
        .unwrap();
    send(signal, &child);
    Run::from(child.wait_with_output().unwrap())
}

#[test]
fn a_signal_closes_the_report_and_leaves_files_alone() {
    for signal in ["INT", "TERM"] {
        let sandbox = labelled();
        sandbox.write("out/r.yaml", "earlier");
        let args = "apply labels.yaml -r good.yaml,stalled.yaml --allow-incomplete --report json --report yaml=out/r.yaml";
        let run = interrupt_when_stalled(&sandbox, args, signal);
        assert!(run.code == 2 && run.stderr.ends_with(PARTIAL), "{run}");
        assert_eq!(
            run.json()["metadata"]["annotations"]["kyverno-rs/complete"],
            "false"
        );
        assert_eq!(sandbox.read("out/r.yaml"), "earlier");
        assert_eq!(names_in(&sandbox, "out"), ["r.yaml"]);
    }
}

#[test]
fn a_signal_before_the_scan_stops_it_too() {
    let run = interrupt_when_stalled(&labelled(), "apply stalled.yaml -r good.yaml", "TERM");
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (2, "", PARTIAL));
}

#[test]
fn a_signal_is_heard_while_nobody_reads_the_output() {
    let sandbox = labelled();
    sandbox
        .write("pods.yaml", many_pods(1000))
        .write("out/r.yaml", "earlier");
    let mut child = spawn(
        &sandbox,
        "apply labels.yaml -r pods.yaml --report json --report yaml=out/r.yaml",
    );
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut [0]).unwrap();
    send("TERM", &child);
    let run = Run::from(child.wait_with_output().unwrap());
    assert!(run.code == 2 && run.stderr.ends_with(PARTIAL), "{run}");
    assert_eq!(names_in(&sandbox, "out"), ["r.yaml"]);
}

#[test]
fn a_closed_pipe_is_quiet() {
    let sandbox = labelled();
    sandbox.write("pods.yaml", many_pods(1000));
    for flags in ["--table", "--policy-report"] {
        let mut child = spawn(&sandbox, &format!("apply labels.yaml -r pods.yaml {flags}"));
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let run = Run::from(child.wait_with_output().unwrap());
        assert_eq!((run.code, &*run.stderr), (2, ""), "{flags}");
    }
}

#[test]
fn a_full_disk_is_an_error() {
    let sandbox = labelled();
    for (redirection, name) in [
        ("> /dev/full", "to standard output"),
        ("--report json=/dev/full", "/dev/full"),
    ] {
        let run = Run::of(
            &mut shell(
                &sandbox,
                &format!("$KYVERNO apply labels.yaml -r good.yaml {redirection}"),
            ),
            "",
        );
        let message =
            format!("error: cannot write {name}: No space left on device (os error 28)\n");
        assert_eq!((run.code, run.stderr), (2, message));
    }
}

#[test]
fn a_report_that_does_not_fit_leaves_the_earlier_one() {
    let sandbox = labelled();
    sandbox
        .write("pods.yaml", many_pods(100))
        .write("out/r.json", "earlier");
    let script = "trap '' XFSZ; ulimit -f 8; $KYVERNO apply labels.yaml -r pods.yaml --report json=out/r.json";
    let run = Run::of(&mut shell(&sandbox, script), "");
    assert!(
        run.code == 2
            && run
                .stderr
                .starts_with("error: cannot write out/r.json: File too large"),
        "{run}"
    );
    assert_eq!(sandbox.read("out/r.json"), "earlier");
    assert_eq!(names_in(&sandbox, "out"), ["r.json"]);
}
