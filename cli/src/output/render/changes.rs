//! `--show-diff`: what each rule would change, generate or delete.

use std::io::{self, Write};

use kyverno_engine::{Effect, Value};

use crate::base::printable;
use crate::model::finding::{Judged, Resource, rule_name};
use crate::model::summary::Summary;
use crate::output::style::{self, Paint};
use crate::output::{Renderer, Spool, diff};

pub struct Changes {
    pub paint: Paint,
}

impl Renderer for Changes {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        for finding in judged.findings {
            for effect in finding.effects.iter() {
                let (verb, subject, hunks) = match *effect {
                    Effect::Patch { before, after } | Effect::PatchTarget { before, after }
                        if before != after =>
                    {
                        ("change", before, diff::unified(before, after, self.paint))
                    }
                    Effect::Generate(object) => (
                        "generate",
                        object,
                        diff::unified(Value::Null, object, self.paint),
                    ),
                    Effect::Delete => ("delete", judged.object, String::new()),
                    _ => continue,
                };
                let heading = format!(
                    "policy {} would {verb} {}{}",
                    rule_name(finding.rule),
                    judged.cluster_prefix(),
                    Resource::of(subject).path()
                );
                let _ = write!(
                    body,
                    "{}\n{hunks}\n",
                    self.paint.apply(style::STRONG, printable::line(&heading))
                );
            }
        }
    }

    fn finish(&self, _: &Summary<'_>, body: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        body.copy_to(out)
    }
}
