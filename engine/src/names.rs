//! Small facts about names that the engine and its callers both need.

/// Splits an `apiVersion` into its group and its version. The core group, as in `v1`, is empty.
pub fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// Returns the candidate that `name` is most likely a misspelling of, or `None` if none is close.
///
/// Close means at most one edit for every three letters and three in all, whatever their case.
/// `name` itself is
/// never returned, since suggesting it would help nobody.
pub fn nearest_name<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let lowered = name.to_lowercase();
    let most_edits = (name.chars().count() / 3).clamp(1, 3);
    let (edits, nearest) = candidates
        .into_iter()
        .filter(|candidate| *candidate != name)
        .map(|candidate| {
            (
                strsim::osa_distance(&lowered, &candidate.to_lowercase()),
                candidate,
            )
        })
        .min()?;
    (edits <= most_edits).then_some(nearest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_close_and_different_name_is_suggested() {
        let kinds = ["Deployment", "Pod", "Role"];
        assert_eq!(nearest_name("Deploymnet", kinds), Some("Deployment"));
        assert_eq!(nearest_name("Pdo", kinds), Some("Pod"));
        assert_eq!(nearest_name("pod", kinds), Some("Pod"));
        assert_eq!(nearest_name("Profile", kinds), None);
        assert_eq!(nearest_name("Pod", kinds), None);
    }
}
