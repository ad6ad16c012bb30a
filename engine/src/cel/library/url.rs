//! Kubernetes' URL library. It keeps a URL as it was written, as Go does. The `url` crate would
//! lower the host's case, drop a default port and resolve `..`.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{Call, Table, function, method};
use crate::Value;
use crate::cel::Type::{Bool, Map, String as Str, Url};
use crate::cel::Val;
use crate::cel::error::Evaluated;

/// The punctuation that Go never escapes in a path.
const PLAIN_IN_PATH: &[u8] = b"-_.~$&+,/:;=@";
const ESCAPED_IN_PATH: &AsciiSet = &{
    let mut set = NON_ALPHANUMERIC.union(AsciiSet::EMPTY);
    let mut at = 0;
    while at < PLAIN_IN_PATH.len() {
        set = set.remove(PLAIN_IN_PATH[at]);
        at += 1;
    }
    set
};

pub(super) const FUNCTIONS: Table = &[
    function("url", &[Str], Url, construct),
    function("isURL", &[Str], Bool, |call| {
        Ok(Val::Bool(check_request_uri(call.str(0)).is_ok()))
    }),
    method("getScheme", &[Url], Str, |call| call.part("scheme")),
    method("getHost", &[Url], Str, |call| call.part("host")),
    method("getHostname", &[Url], Str, |call| {
        let (name, _) = split_port(call.contents(0).str_at(&["host"]));
        Ok(Val::Str(
            name.strip_prefix('[')
                .and_then(|name| name.strip_suffix(']'))
                .unwrap_or(name),
        ))
    }),
    method("getPort", &[Url], Str, |call| {
        Ok(Val::Str(split_port(call.contents(0).str_at(&["host"])).1))
    }),
    method("getEscapedPath", &[Url], Str, escaped_path),
    method("getQuery", &[Url], Map, query),
];

/// The parts of a URL, as they were written.
#[derive(Default)]
struct Parts<'a> {
    scheme: &'a str,
    user: &'a str,
    host: &'a str,
    path: &'a str,
    /// What follows the scheme of a URL such as `mailto:a@b`.
    opaque: &'a str,
    query: &'a str,
}

impl<'a> Parts<'a> {
    /// Splits a URL that has no fragment. If it is the target of a `request`, `//a` without a
    /// scheme is a path and not a host.
    fn split(text: &'a str, request: bool) -> Self {
        let (scheme, rest) = text
            .split_once(':')
            .filter(|(scheme, _)| is_scheme(scheme))
            .unwrap_or(("", text));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let parts = Parts {
            scheme,
            query,
            ..Parts::default()
        };
        match rest.strip_prefix("//") {
            Some(rest) if !scheme.is_empty() || !(request || rest.starts_with('/')) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
                Parts {
                    user,
                    host,
                    path,
                    ..parts
                }
            }
            _ if scheme.is_empty() || rest.starts_with('/') => Parts {
                path: rest,
                ..parts
            },
            _ => Parts {
                opaque: rest,
                ..parts
            },
        }
    }

    /// Checks the characters of each part, with Go's messages.
    fn check(&self) -> Result<(), &'static str> {
        let (name, port) = split_port(self.host);
        if name.starts_with('[') && !name.ends_with(']') {
            Err("missing ']' in host")
        } else if !port.bytes().all(|byte| byte.is_ascii_digit()) {
            Err("invalid port after host")
        } else if !name
            .bytes()
            .all(|byte| !byte.is_ascii() || is_plain(byte, b"-_.~!$&'()*+,;=:[]<>\"%"))
        {
            Err("invalid character in host name")
        } else if !self
            .user
            .bytes()
            .all(|byte| is_plain(byte, b"-._:~!$&'()*+,;=%@"))
        {
            Err("net/url: invalid userinfo")
        } else if ![self.user, self.path].into_iter().all(has_valid_escapes)
            || !escapes(name).all(|byte| byte.is_some_and(|byte| byte == b'%' || !byte.is_ascii()))
        {
            Err("invalid URL escape")
        } else {
            Ok(())
        }
    }
}

/// Whether a byte is a letter, a digit or some of this punctuation.
fn is_plain(byte: u8, punctuation: &[u8]) -> bool {
    byte.is_ascii_alphanumeric() || punctuation.contains(&byte)
}

fn is_scheme(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .unwrap_or((host, ""))
}

/// Yields the byte that each `%` stands for, or `None` where two hexadecimal digits do not follow
/// it.
fn escapes(text: &str) -> impl Iterator<Item = Option<u8>> {
    text.split('%')
        .skip(1)
        .map(|after| hex::decode(after.get(..2)?).ok()?.pop())
}

fn has_valid_escapes(text: &str) -> bool {
    escapes(text).all(|byte| byte.is_some())
}

/// Checks that the text is an absolute URL or an absolute path.
pub(super) fn check_request_uri(text: &str) -> Result<(), String> {
    let parts = Parts::split(text, true);
    let checked = match text {
        "" => Err("empty url"),
        _ if text.contains(|character: char| character.is_ascii_control()) => {
            Err("net/url: invalid control character in URL")
        }
        _ if parts.scheme.is_empty() && !text.starts_with('/') && text != "*" => {
            Err("invalid URI for request")
        }
        _ => parts.check(),
    };
    checked.map_err(|problem| format!("parse {text:?}: {problem}"))
}

fn construct<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let (located, fragment) = text.split_once('#').unwrap_or((text, ""));
    let parts = Parts::split(located, false);
    check_request_uri(text)
        .and_then(|()| {
            parts
                .check()
                .map_err(|problem| format!("parse {text:?}: {problem}"))
        })
        .map_err(|problem| {
            call.fail(format_args!(
                "URL parse error during conversion from string: {problem}"
            ))
        })?;
    let contents = [
        ("scheme", call.copy_str(&parts.scheme.to_ascii_lowercase())?),
        ("user", parts.user),
        (
            "host",
            call.copy_str(&percent_decode_str(parts.host).decode_utf8_lossy())?,
        ),
        ("path", parts.path),
        ("opaque", parts.opaque),
        ("query", parts.query),
        ("fragment", fragment),
    ];
    call.opaque(
        Url,
        call.arena
            .map(&contents.map(|(name, part)| (name, Value::Str(part)))),
    )
}

/// The path as it was written if that is a valid encoding, and otherwise encoded afresh.
fn escaped_path<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let path = call.contents(0).str_at(&["path"]);
    call.charge_bytes(path.len())?;
    if path.bytes().all(|byte| {
        byte.is_ascii_alphanumeric() || PLAIN_IN_PATH.contains(&byte) || b"!'()*[]%".contains(&byte)
    }) {
        return Ok(Val::Str(path));
    }
    call.text(
        &percent_encode(
            &percent_decode_str(path).collect::<Vec<_>>(),
            ESCAPED_IN_PATH,
        )
        .to_string(),
    )
}

/// Parses the query into a map from each key to all its values. A malformed pair is left out.
fn query<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let query = call.contents(0).str_at(&["query"]);
    call.charge(query.len())?;
    let decode = |text: &str| {
        call.copy_str(&percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy())
    };
    let mut values = BTreeMap::<_, Vec<_>>::new();
    for pair in query
        .split('&')
        .filter(|pair| !pair.is_empty() && !pair.contains(';') && has_valid_escapes(pair))
    {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        values
            .entry(decode(key)?)
            .or_default()
            .push(Val::Str(decode(value)?));
    }
    call.try_map(
        values
            .into_iter()
            .map(|(key, values)| Ok((Val::Str(key), call.list(values.into_iter())?))),
        true,
    )
}
