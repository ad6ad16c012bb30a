use insta::assert_snapshot;

use super::{crowd, hostile, incomplete, report, sample};

#[test]
fn findings_are_folded_by_policy() {
    assert_snapshot!(report(&sample(), "markdown"), @r#"
    exit 1
    --- stdout
    ## Kyverno scan: failed

    | Objects | Pass | Fail | Warn | Error | Skip |
    |--:|--:|--:|--:|--:|--:|
    | 2 | 1 | 1 | 1 | 0 | 1 |

    | Policy | Severity | Fail | Warn | Error | Pass |
    |---|---|--:|--:|--:|--:|
    | <code>images</code> | high | 1 | 0 | 0 | 1 |
    | <code>teams</code> |  | 0 | 1 | 0 | 0 |

    <details><summary><code>images</code>: 1 finding(s)</summary>

    A tag says what runs.

    - fail <code>shop/Pod/web</code> in <code>pods.yaml:18</code>: validation error: Give a tag. rule tag failed at path /spec/containers/1/image/ (Audit)

    </details>

    <details><summary><code>teams</code>: 1 finding(s)</summary>

    - warn <code>shop/Pod/web</code> in <code>pods.yaml:12</code>: validation error: Name a team. rule team failed at path /metadata/labels/example.com/team/ (Audit)

    </details>
    "#);
}

#[test]
fn a_gap_comes_first() {
    assert_snapshot!(incomplete("markdown").stdout, @r#"
    ## Kyverno scan: incomplete

    > [!CAUTION]
    > **Some of what was asked for was not checked, so results are missing.**
    > - cannot read missing.yaml: there is no such file or folder; check the path

    | Objects | Pass | Fail | Warn | Error | Skip |
    |--:|--:|--:|--:|--:|--:|
    | 1 | 1 | 0 | 0 | 0 | 1 |
    "#);
}

#[test]
fn text_makes_no_markup_link_or_mention() {
    let digest = report(&hostile(), "markdown").stdout;
    assert!(
        digest.contains("=1+1;@&#8203;me \"q\" &lt;/script&gt;&lt;b&gt;&amp;amp;"),
        "{digest}"
    );
    for markup in ["<b>", "[a]", "://", "`", "*", "_", "@me", " #1", "\n# x"] {
        assert!(!digest.contains(markup), "{markup} in {digest}");
    }
}

#[test]
fn any_scan_fits_in_a_comment_and_says_what_is_left_out() {
    for (policies, pods) in [(28, 1000), (400, 10)] {
        let missing: String = (0..300)
            .map(|index| format!(" -r missing-{index}.yaml"))
            .collect();
        let digest = report(&crowd(policies, pods), &format!("markdown{missing}")).stdout;
        assert!(digest.len() < 65_536, "{} bytes", digest.len());
        let listed = digest.matches("\n- fail ").count();
        assert!(
            listed >= 28
                && digest.contains(&format!("lists {listed} of {} findings", policies * pods)),
            "{digest}"
        );
        assert_eq!(
            digest.matches("<details>").count(),
            digest.matches("</details>").count()
        );
    }
}
