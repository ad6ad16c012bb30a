//! Works out what a compiled rule reads, with the walker of its policy's family.

use std::cell::RefCell;

use crate::policy::Node;
use crate::reads::Recorder;
use crate::schema::kinds::{CRON_JOB_TEMPLATE, TEMPLATE};
use crate::schema::pod_template;
use crate::{Family, Reads, ResourceType, RuleInfo, cel_policy, classic};

impl RuleInfo {
    /// The fields that the rule can read, in any type of object that it matches, together with
    /// those that its exceptions and bindings can. They are worked out on the first call.
    pub fn reads(&self) -> &Reads {
        self.reads.get_or_init(|| {
            let mut recorder = self.record_reads();
            if self.stands_for_controllers() {
                recorder.repeat_under(&[TEMPLATE, CRON_JOB_TEMPLATE]);
            }
            recorder.reads()
        })
    }

    /// The fields that the rule can read in objects of one type. These are fewer than
    /// [`reads`](Self::reads) for a CEL policy, whose one rule stands for Pods and their controllers.
    pub fn reads_of(&self, resource_type: &ResourceType) -> Reads {
        if !self.stands_for_controllers() {
            return self.reads().clone();
        }
        let mut recorder = self.record_reads();
        // Autogen rewrites text, and misses some spellings, so the paths as written stay too.
        recorder.repeat_under(pod_template(&resource_type.kind).as_slice());
        recorder.reads()
    }

    /// Whether this is a CEL policy that names only Pods, and that autogen extended.
    pub(crate) fn stands_for_controllers(&self) -> bool {
        let written = ["spec", "matchConstraints", "resourceRules"];
        let [only_rule] = self.policy.document().at(&written).items() else {
            return false;
        };
        self.policy.family == Family::Cel
            && matches!(only_rule.at(&["resources"]).items(), [only] if only.as_str() == Some("pods"))
            && self.targets.iter().any(|target| target.plural != "pods")
    }

    fn record_reads(&self) -> Recorder {
        let warnings = RefCell::default();
        let root = |document| Node::root(document, &warnings).with_compat(self.policy.compat);
        let policy = root(self.policy.document());
        let attached: Vec<_> = self.attached.iter().map(|it| root(it.value())).collect();
        let mut recorder = Recorder::default();
        match self.policy.family {
            Family::Classic => {
                classic::reads::record_compiled_rule(&policy, self, &attached, &mut recorder);
            }
            Family::Cleanup => {
                classic::reads::record_cleanup(&policy.field("spec"), &self.targets, &mut recorder);
            }
            Family::Cel | Family::Kubernetes => {
                for document in attached.iter().chain([&policy]) {
                    cel_policy::reads::record_document(document, &mut recorder);
                }
            }
        }
        recorder
    }
}
