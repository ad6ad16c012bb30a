//! Dividing a cluster among several scans.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use sha2::{Digest, Sha256};

/// One of `count` shares of a cluster, which do not overlap and leave nothing out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u32,
    count: NonZeroU32,
}

impl Shard {
    /// Whether the objects in a namespace are this shard's.
    ///
    /// Shards may run different releases, so the hash must never change.
    pub fn owns(self, namespace: &str) -> bool {
        let hash = Sha256::digest(namespace)
            .iter()
            .take(4)
            .fold(0, |hash, byte| hash << 8 | u32::from(*byte));
        hash % self.count == self.index
    }

    /// Whether the cluster-scoped objects are this shard's.
    pub fn owns_cluster_scoped(self) -> bool {
        self.index == 0
    }

    /// Whether there are no other shards.
    pub fn is_whole(self) -> bool {
        self.count == NonZeroU32::MIN
    }
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('/');
        let shard = parts.and_then(|(index, count)| {
            Some(Shard {
                index: index.parse().ok()?,
                count: count.parse().ok()?,
            })
        });
        shard
            .filter(|shard| shard.index < shard.count.get())
            .ok_or("expected I/N with I from 0 to N-1, such as 0/3")
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.index, self.count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_stays_in_its_shard() {
        // From `printf %s NAME | sha256sum`.
        for (namespace, owner) in [
            ("default", 0x37a8eec1 % 1000),
            ("kube-system", 0x88007f70_u32 % 1000),
        ] {
            let owners = (0..1000).filter(|index| {
                format!("{index}/1000")
                    .parse::<Shard>()
                    .unwrap()
                    .owns(namespace)
            });
            assert_eq!(owners.collect::<Vec<_>>(), [owner], "{namespace}");
        }
    }

    #[test]
    fn a_shard_that_cannot_exist_is_refused() {
        for text in ["", "1", "3/3", "0/0", "-1/3", "a/b", "0/3/4"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
