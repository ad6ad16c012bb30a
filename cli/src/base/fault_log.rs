//! The faults of each file, of which only the first few are shown.

use std::collections::BTreeMap;

use super::fault::{Fault, FaultPlace};

/// How many faults of one file are shown before the rest are counted.
const FAULTS_SHOWN: usize = 10;

/// Faults that wait to be reported. Workers find them in any order, so which are the first of a
/// file is known only at the end.
#[derive(Debug, Default)]
pub struct FaultLog(BTreeMap<String, FaultsOfFile>);

/// The excerpts of one file's faults, by offset and message. A fault that is found twice counts once.
type FaultsOfFile = BTreeMap<(usize, String), String>;

impl FaultLog {
    pub fn add(&mut self, place: FaultPlace, fault: Fault) {
        let faults = self.0.entry(place.file).or_default();
        faults.insert((place.offset, fault.message), fault.excerpt);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the first faults of each file, and one more that counts all of them as `what`.
    pub fn take(&mut self, what: &str) -> Vec<Fault> {
        let mut taken = Vec::new();
        for (file, faults) in std::mem::take(&mut self.0) {
            let count = faults.len();
            for ((_, message), excerpt) in faults.into_iter().take(FAULTS_SHOWN) {
                taken.push(Fault {
                    excerpt,
                    ..Fault::unplaced(message)
                });
            }
            if count > FAULTS_SHOWN {
                taken.push(Fault::unplaced(format!(
                    "{file} has {count} {what}, of which only the first {FAULTS_SHOWN} are shown"
                )));
            }
        }
        taken
    }
}
