//! Checks the paths that policies ask the API server for, which can hold text from the judged
//! object.

use kyverno_engine::LookupError;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::unavailable;
use crate::cluster::api::address::{Address, ResourcePath};

/// The characters that cannot stand in a URL. `%` is not one, so escapes that the policy wrote stay
/// as they are.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'#')
    .add(b'<')
    .add(b'>')
    .add(b'\\')
    .add(b'^')
    .add(b'`');

/// The longest path, in bytes. It is well below what HTTP libraries accept.
const PATH_LIMIT: usize = 16 << 10;

/// The subresources that make the API server connect to something else.
const TUNNELS: [&str; 4] = ["proxy", "exec", "attach", "portforward"];

/// Returns `given`, escaped, as the path to send. It is an error if the request would write, would
/// never end, or would reach anything but the API server.
pub fn safe_path(given: &str, is_post: bool) -> Result<String, LookupError> {
    let path = format!(
        "/{}",
        utf8_percent_encode(given.strip_prefix('/').unwrap_or(given), UNSAFE)
    );
    if path.len() > PATH_LIMIT {
        return Err(unavailable(format!(
            "a lookup's path is longer than the limit of {PATH_LIMIT} bytes"
        )));
    }
    let (route, query) = path.split_once('?').unwrap_or((&path, ""));
    // The server routes by the decoded path.
    let route = percent_decode_str(route)
        .decode_utf8_lossy()
        .replace('?', "%3F");
    let address = Address::of(&route);
    // Behind a gateway that serves many clusters, `..` would reach another one.
    if route.starts_with("//")
        || route.contains("://")
        || route.split(['/', '\\']).any(|part| part == "..")
    {
        return Err(unavailable(
            "a lookup's path leads away from the API server, so it was not sent",
        ));
    }
    let is_watch = url::form_urlencoded::parse(query.as_bytes()).any(|(key, value)| {
        (key == "watch" || key == "follow") && value != "false" && value != "0"
    });
    if is_watch
        || address
            .target
            .is_some_and(|target| is_watch_or_tunnel(&target))
    {
        return Err(unavailable(
            "a lookup may not watch, or go through the API server to another host",
        ));
    }
    if is_post
        && !address
            .target
            .is_some_and(|target| is_access_review(&target))
    {
        let resource = address.resource();
        return Err(unavailable(format!(
            "a POST to {resource} was not sent: only reads and access reviews are"
        )));
    }
    Ok(path)
}

fn is_watch_or_tunnel(target: &ResourcePath<'_>) -> bool {
    matches!(target.plural, "watch" | "proxy")
        || target
            .subresource
            .is_some_and(|subresource| TUNNELS.contains(&subresource))
}

fn is_access_review(target: &ResourcePath<'_>) -> bool {
    target.group == "authorization.k8s.io"
        && target.plural.ends_with("reviews")
        && target.name.is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_are_escaped_and_sent() {
        for (given, sent) in [
            ("api/v1/pods", "/api/v1/pods"),
            (
                "/api/v1/pods?labelSelector=a in (b)&watch=false",
                "/api/v1/pods?labelSelector=a%20in%20(b)&watch=false",
            ),
            (
                "/api/v1/namespaces/proxy/pods/exec",
                "/api/v1/namespaces/proxy/pods/exec",
            ),
            (
                "/api/v1/namespaces/a\r\n#é%2D",
                "/api/v1/namespaces/a%0D%0A%23%C3%A9%2D",
            ),
        ] {
            assert_eq!(safe_path(given, false).unwrap(), sent);
        }
    }

    #[test]
    fn a_path_cannot_lead_elsewhere() {
        for given in [
            "//host.invalid/api",
            "https://host.invalid/api",
            "/api/v1/namespaces/../../x",
            "/api/v1/namespaces/%2e%2e%2fx",
            "/api/v1/namespaces/a/services/b/proxy/",
            "/api/v1/nodes/a%2F%70roxy",
            "/api/v1/namespaces/a/pods/b/exec?command=id",
            "/api/v1/pods?watch=1",
            "/api/v1/watch/pods",
        ] {
            assert!(
                matches!(safe_path(given, false), Err(LookupError::Unavailable(_))),
                "{given}"
            );
        }
    }

    #[test]
    fn only_access_reviews_are_posted() {
        assert!(safe_path("/apis/authorization.k8s.io/v1/subjectaccessreviews", true).is_ok());
        assert!(
            safe_path(
                "/apis/authorization.k8s.io/v1/namespaces/a/localsubjectaccessreviews",
                true
            )
            .is_ok()
        );
        assert!(safe_path("/apis/example.test/v1/subjectaccessreviews", true).is_err());
        assert!(
            safe_path(
                "/api/v1/namespaces?/apis/authorization.k8s.io/v1/subjectaccessreviews",
                true
            )
            .is_err()
        );
    }
}
