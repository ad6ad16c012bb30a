//! Loads the policies of a plan, and opens its sources. What goes wrong here is a gap, so that even a
//! scan that cannot start ends in a report that says why. Only an unreadable snapshot is an error.

use std::sync::Arc;

use kyverno_engine::{Inputs, Mode, PolicySet};

use super::plan::Plan;
use crate::command::choice::{Choice, Chosen, rules_to_list_for};
use crate::coverage::Coverage;
use crate::error::Result;
use crate::load::{Files, StandIns, Types};
use crate::scan::{Feed, Judge, Policies, Setting};
use crate::site::{Access, Site, at_once};
use crate::snapshot::Withheld;
use crate::source;
use crate::source::cluster::{Cluster, Order};
use crate::triage::{Owners, Triage};

pub struct Setup {
    pub judge: Judge,
    pub feeds: Vec<Feed>,
    /// How many policy exceptions were loaded.
    pub exceptions: usize,
    /// Those that could be connected to, each with the name that its results carry.
    pub clusters: Vec<(String, Cluster)>,
}

/// A site, with all that its objects are judged by.
struct Prepared<'a> {
    site: &'a Site,
    policies: Arc<PolicySet>,
    withheld: Option<Arc<Withheld>>,
    stand_ins: StandIns,
}

impl Setup {
    pub fn load(plan: &Plan<'_>, coverage: &Coverage) -> Result<Self> {
        let args = plan.args;
        // Connecting comes first, so that discovery runs while the policies compile.
        let sites = match &args.objects.snapshot {
            Some(path) => vec![Site::saved(path, coverage)?],
            None if args.objects.cluster => Site::connect(&args.cluster.connection, coverage),
            None => vec![Site::new(Access::None, coverage)],
        };
        let mut choice = Choice::new(&args.policies, &args.policy, &plan.manifests, coverage);
        choice.triage = Some(&args.triage.choice);
        let installed = at_once(&sites, |site| site.installed(&args.policies, &args.cluster));
        let chosen: Vec<_> = match installed.iter().any(Option::is_some) {
            true => sites
                .iter()
                .zip(&installed)
                .map(|(site, own)| choice.load(own.as_ref(), &site.coverage))
                .collect(),
            false => vec![choice.load(None, coverage)],
        };
        let exceptions = chosen.iter().map(|chosen| chosen.exceptions).sum();
        let mut policies = Policies::default();
        let sets: Vec<_> = chosen
            .into_iter()
            .map(
                |Chosen {
                     policies: set,
                     sources,
                     ..
                 }| (policies.add(set), sources),
            )
            .collect();

        let prepare = |(site, (policies, sources)): (_, &(Arc<PolicySet>, Vec<_>))| {
            let site: &Site = site;
            // Judging without the values that were asked for would give wrong verdicts.
            let stand_ins = args
                .stand_ins
                .load(&choice.files, site.lookup(args.policy.allow_http));
            let stand_ins = stand_ins.map_err(|fault| choice.files.report(fault)).ok()?;
            let is_stripped =
                matches!(&site.access, Access::Saved(snapshot) if !snapshot.has_secret_data());
            let withheld = (is_stripped && plan.is_live())
                .then(|| Arc::new(Withheld::new(policies.rules(), sources)));
            (!policies.rules().is_empty()).then(|| Prepared {
                site,
                policies: Arc::clone(policies),
                withheld,
                stand_ins,
            })
        };
        let prepared: Vec<_> = sites
            .iter()
            .zip(sets.iter().cycle())
            .filter_map(prepare)
            .collect();
        let feeds = at_once(&prepared, |prepared| prepared.feeds(plan, &choice.files))
            .into_iter()
            .flatten()
            .collect();
        let inputs = prepared
            .into_iter()
            .next()
            .map_or_else(Inputs::new, |first| first.stand_ins.inputs);
        let clusters = sites.into_iter().filter_map(Site::into_live).collect();
        Ok(Setup {
            judge: Judge {
                policies,
                inputs,
                audit_warn: args.status.audit_warn,
                triage: Triage::default(),
            },
            feeds,
            exceptions,
            clusters,
        })
    }
}

impl Prepared<'_> {
    fn feeds(&self, plan: &Plan<'_>, files: &Files) -> [Feed; 2] {
        let args = plan.args;
        let feed = |batches, mode, owners| Feed {
            batches,
            setting: Setting {
                mode,
                policies: Arc::clone(&self.policies),
                lookup: self.stand_ins.lookup.clone(),
                withheld: self.withheld.clone(),
                cluster: self.site.name.clone(),
                owners,
            },
        };
        let objects = if plan.is_live() {
            let rules = rules_to_list_for(&self.policies, &args.stand_ins);
            let order = Order {
                args: &args.cluster.filter,
                names: &plan.names,
                rules: &rules,
                every_kind: false,
            };
            let owners = self
                .site
                .owners(args.triage.has_baseline())
                .filter(|_| plan.needs_owners());
            feed(self.site.batches(order), Mode::Live, owners)
        } else {
            let manifests = || source::files::open(files, &plan.manifests, self.types());
            let owners = plan
                .needs_owners()
                .then(|| Owners::among(manifests(), &self.site.coverage));
            feed(manifests(), Mode::Admission, owners)
        };
        [
            objects,
            feed(
                source::files::open_json(files, &args.objects.json),
                Mode::Json,
                None,
            ),
        ]
    }

    /// The plurals and scopes of manifests: what the files say, and what the cluster does if there is one.
    fn types(&self) -> Arc<Types> {
        let mut types = Arc::clone(&self.stand_ins.types);
        for served in self
            .site
            .catalog()
            .iter()
            .flat_map(|catalog| &catalog.served)
            .map(|served| &*served.resource_type)
        {
            Arc::make_mut(&mut types).insert(&served.api_version(), &served.kind, served.clone());
        }
        types
    }
}
