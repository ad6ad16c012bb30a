//! Kubernetes' format library: `format.dns1123Label().validate(name)` gives what is wrong with the
//! name.

use std::sync::LazyLock;

use regex::Regex;

use super::{Call, Table, function, method};
use crate::cel::Type::{Format, Optional, String as Str};
use crate::cel::error::Evaluated;
use crate::cel::timestamp::{Timestamp, has_shape};
use crate::{Value, go};

pub(super) const FUNCTIONS: Table = &[
    function("format.named", &[Str], Optional, |call| {
        let known = problems(call.str(0), "").is_some();
        call.optional(known.then(|| named(call, call.str(0))).transpose()?)
    }),
    function("format.dns1123Label", &[], Format, |call| {
        named(call, "dns1123Label")
    }),
    function("format.dns1123Subdomain", &[], Format, |call| {
        named(call, "dns1123Subdomain")
    }),
    function("format.dns1035Label", &[], Format, |call| {
        named(call, "dns1035Label")
    }),
    function("format.dns1123LabelPrefix", &[], Format, |call| {
        named(call, "dns1123LabelPrefix")
    }),
    function("format.dns1123SubdomainPrefix", &[], Format, |call| {
        named(call, "dns1123SubdomainPrefix")
    }),
    function("format.dns1035LabelPrefix", &[], Format, |call| {
        named(call, "dns1035LabelPrefix")
    }),
    function("format.qualifiedName", &[], Format, |call| {
        named(call, "qualifiedName")
    }),
    function("format.labelValue", &[], Format, |call| {
        named(call, "labelValue")
    }),
    function("format.uri", &[], Format, |call| named(call, "uri")),
    function("format.uuid", &[], Format, |call| named(call, "uuid")),
    function("format.byte", &[], Format, |call| named(call, "byte")),
    function("format.date", &[], Format, |call| named(call, "date")),
    function("format.datetime", &[], Format, |call| {
        named(call, "datetime")
    }),
    method("validate", &[Format, Str], Optional, |call| {
        let found = problems(call.contents(0).as_str().unwrap_or_default(), call.str(1))
            .unwrap_or_default();
        let list = call.try_list(found.iter().map(|problem| call.text(problem)))?;
        call.optional(Some(list).filter(|_| !found.is_empty()))
    }),
];

/// The rule for one kind of name. Its messages are those of the API server, since policies pass
/// them on.
struct Rule {
    max_len: usize,
    unit: &'static str,
    pattern: &'static str,
    regex: Option<Regex>,
    demand: &'static str,
    examples: &'static [&'static str],
}

impl Rule {
    fn new(max_len: usize, unit: &'static str, pattern: &'static str) -> Rule {
        Rule {
            max_len,
            unit,
            pattern,
            regex: Regex::new(&format!("^(?:{pattern})$")).ok(),
            demand: "",
            examples: &[],
        }
    }

    fn matches(&self, text: &str) -> bool {
        self.regex
            .as_ref()
            .is_some_and(|regex| regex.is_match(text))
    }

    fn explanation(&self) -> String {
        let examples: Vec<_> = self
            .examples
            .iter()
            .map(|example| format!("'{example}', "))
            .collect();
        format!(
            "{} (e.g. {}regex used for validation is '{}')",
            self.demand,
            examples.join(" or "),
            self.pattern
        )
    }

    /// Lists the ways in which `text` breaks the rule.
    fn problems(&self, text: &str) -> Vec<String> {
        let too_long = (text.len() > self.max_len)
            .then(|| format!("must be no more than {} {}", self.max_len, self.unit));
        too_long
            .into_iter()
            .chain((!self.matches(text)).then(|| self.explanation()))
            .collect()
    }
}

static LABEL: LazyLock<Rule> = LazyLock::new(|| Rule {
    demand: "a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', and must start \
             and end with an alphanumeric character",
    examples: &["my-name", "123-abc"],
    ..Rule::new(63, "characters", "[a-z0-9]([-a-z0-9]*[a-z0-9])?")
});

static SUBDOMAIN: LazyLock<Rule> = LazyLock::new(|| Rule {
    demand: "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.', and \
             must start and end with an alphanumeric character",
    examples: &["example.com"],
    ..Rule::new(
        253,
        "characters",
        r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*",
    )
});

static DNS_1035_LABEL: LazyLock<Rule> = LazyLock::new(|| Rule {
    demand: "a DNS-1035 label must consist of lower case alphanumeric characters or '-', start with an alphabetic \
             character, and end with an alphanumeric character",
    examples: &["my-name", "abc-123"],
    ..Rule::new(63, "characters", "[a-z]([-a-z0-9]*[a-z0-9])?")
});

static NAME_PART: LazyLock<Rule> = LazyLock::new(|| Rule {
    demand: "must consist of alphanumeric characters, '-', '_' or '.', and must start and end with an alphanumeric \
             character",
    examples: &["MyName", "my.name", "123-abc"],
    ..Rule::new(63, "bytes", "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]")
});

static LABEL_VALUE: LazyLock<Rule> = LazyLock::new(|| Rule {
    demand: "a valid label must be an empty string or consist of alphanumeric characters, '-', '_' or '.', and must \
             start and end with an alphanumeric character",
    examples: &["MyValue", "my_value", "12345"],
    ..Rule::new(63, "bytes", "(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?")
});

static UUID: LazyLock<Rule> = LazyLock::new(|| {
    Rule::new(
        36,
        "characters",
        "[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}",
    )
});

fn named<'a>(call: &Call<'_, 'a>, name: &'a str) -> Evaluated<'a> {
    call.opaque(Format, Value::Str(name))
}

/// Lists what is wrong with `text` in a format. Returns `None` if there is no such format.
fn problems(format: &str, text: &str) -> Option<Vec<String>> {
    let unless = |valid: bool, problem: &str| Vec::from_iter((!valid).then(|| problem.to_owned()));
    Some(match format {
        "dns1123Label"
            if text.len() <= LABEL.max_len && text.contains('.') && SUBDOMAIN.matches(text) =>
        {
            vec!["must not contain dots".into()]
        }
        "dns1123Label" => LABEL.problems(text),
        "dns1123Subdomain" => SUBDOMAIN.problems(text),
        "dns1035Label" => DNS_1035_LABEL.problems(text),
        "dns1123LabelPrefix" | "dns1123SubdomainPrefix" | "dns1035LabelPrefix" => {
            problems(format.strip_suffix("Prefix")?, &completed(text))?
        }
        "qualifiedName" => qualified_name_problems(text),
        "labelValue" => LABEL_VALUE.problems(text),
        "uri" => Vec::from_iter(super::url::check_request_uri(text).err()),
        "uuid" => unless(UUID.matches(text), "does not match the UUID format"),
        "byte" => unless(
            !text.is_empty() && go::base64::decode(text).is_ok(),
            "invalid base64",
        ),
        "date" => unless(
            has_shape(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok(),
            "invalid date",
        ),
        "datetime" => unless(
            Timestamp::parse(&text.to_ascii_uppercase()).is_some(),
            "invalid datetime",
        ),
        _ => return None,
    })
}

/// Turns a prefix into a name that can be validated. A prefix may end in a dash, so the API server
/// puts one letter in place of the dash and of the character before it.
fn completed(prefix: &str) -> String {
    let mut stem = prefix.strip_suffix('-').unwrap_or_default().chars();
    if stem.next_back().is_some() {
        format!("{}a", stem.as_str())
    } else {
        prefix.to_owned()
    }
}

fn qualified_name_problems(text: &str) -> Vec<String> {
    let part = |name: &str, text: &str, found: Vec<String>| -> Vec<String> {
        let empty = text.is_empty().then(|| "must be non-empty".to_owned());
        empty
            .into_iter()
            .chain(found)
            .map(|problem| format!("{name} part {problem}"))
            .collect()
    };
    let (prefix_problems, name) = match text.split_once('/') {
        None => (Vec::new(), text),
        Some((_, name)) if name.contains('/') => {
            let prefix =
                "with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')";
            return vec![format!(
                "a valid label key {} {prefix}",
                NAME_PART.explanation()
            )];
        }
        Some(("", name)) => (part("prefix", "", Vec::new()), name),
        Some((prefix, name)) => (part("prefix", prefix, SUBDOMAIN.problems(prefix)), name),
    };
    [
        prefix_problems,
        part("name", name, NAME_PART.problems(name)),
    ]
    .concat()
}
