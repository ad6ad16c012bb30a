use super::{labelled, many_pods, names_in, refusing, shell};
use crate::sandbox::{Run, Sandbox};

#[test]
fn results_come_in_the_order_of_the_input_on_any_number_of_cores() {
    let sandbox = labelled();
    sandbox.write("pods.yaml", many_pods(3000));
    let scan = "apply labels.yaml -r pods.yaml --table --report json=r.json";
    let first_core = "$(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')";
    let on_one_core = Run::of(
        &mut shell(
            &sandbox,
            &format!("taskset -c {first_core} $KYVERNO {scan}"),
        ),
        "",
    );
    assert!(sandbox.run(scan) == on_one_core);

    let report: serde_json::Value = serde_json::from_str(&sandbox.read("r.json")).unwrap();
    let names = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| result["resources"][0]["name"].clone());
    assert!(names.eq((0..6000).map(|result| format!("pod-{}", result / 2))));
    assert_eq!(
        [&report["summary"]["pass"], &report["summary"]["fail"]],
        [5000, 1000]
    );
}

#[test]
fn long_output_waits_in_a_nameless_file_or_else_in_memory() {
    let sandbox = Sandbox::new();
    sandbox
        .write("wordy.yaml", refusing("Pod", &"word ".repeat(2000)))
        .write("pods.yaml", many_pods(500));
    let run_with = |folder| {
        Run::of(
            sandbox
                .command("apply wordy.yaml -r pods.yaml")
                .env("TMPDIR", folder),
            "",
        )
    };
    let (spilled, held) = (run_with("."), run_with("absent"));
    assert_eq!(names_in(&sandbox, ""), ["pods.yaml", "wordy.yaml"]);
    assert_eq!(
        (
            spilled.stdout.matches(" failed:\n").count(),
            &*spilled.stderr
        ),
        (500, "")
    );
    assert!(spilled.stdout == held.stdout && held.code == 1);
    assert!(
        held.stderr.starts_with("notice: output is held in memory")
            && held.stderr.contains("TMPDIR"),
        "{}",
        held.stderr
    );
}
