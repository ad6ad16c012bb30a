//! The objects that policies changed or generated, between the banner and the results of files.

use std::io::{self, Write};

use kyverno_engine::{Effect, Stage, Value, yaml};

use crate::base::printable;
use crate::model::finding::{Grade, Judged};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

pub struct Mutations {
    /// Whether a table follows. A table or a failure needs a line break before it, whereas the
    /// totals begin with their own.
    pub before_table: bool,
}

impl Renderer for Mutations {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let mut current = judged.object;
        for findings in judged.by_policy() {
            let mut targets = Vec::new();
            let mut generated = Vec::new();
            for effect in findings.iter().flat_map(|finding| finding.effects.iter()) {
                match *effect {
                    Effect::Patch { after, .. } => current = after,
                    Effect::PatchTarget { after, .. } => targets.push(after),
                    Effect::Generate(object) => generated.push(object),
                    _ => {}
                }
            }
            let rule = findings[0].rule;
            let heading = || format!("policy {} applied to {}:", rule.policy.name, judged.path());
            let ran = findings
                .iter()
                .any(|finding| matches!(finding.grade, Grade::Pass | Grade::Skip));
            if rule.stage == Stage::Mutate && ran {
                section(body, &heading(), current);
                patched_targets(body, &targets);
                body.extend_from_slice(b"\n\nMutation:\nMutation has been applied successfully.");
            }
            for object in generated {
                section(body, &heading(), object);
                body.extend_from_slice(b"\n\nGenerate:\nGeneration completed successfully.");
            }
        }
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        body.copy_to(out)?;
        let failures = [Grade::Fail, Grade::Warn, Grade::Error]
            .iter()
            .any(|grade| summary.counts.of(*grade) > 0);
        if !body.is_empty() && (self.before_table || failures) {
            writeln!(out)
        } else {
            Ok(())
        }
    }
}

fn section(body: &mut Vec<u8>, heading: &str, object: Value<'_>) {
    let _ = write!(body, "\n{}", printable::line(heading));
    document(body, object);
}

fn patched_targets(body: &mut Vec<u8>, targets: &[Value<'_>]) {
    if !targets.is_empty() {
        body.extend_from_slice(b"patched targets: \n");
        for target in targets {
            document(body, *target);
        }
        body.push(b'\n');
    }
}

fn document(body: &mut Vec<u8>, object: Value<'_>) {
    for line in yaml::to_string(object).lines() {
        let _ = write!(body, "\n{}", printable::line(line));
    }
    body.extend_from_slice(b"\n\n---\n");
}
