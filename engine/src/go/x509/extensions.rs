//! The fields that Go fills from a certificate's extensions.

use std::net::IpAddr;

use serde_json::{Value as Json, json};
use x509_parser::oid_registry::Oid;
use x509_parser::prelude::{
    DistributionPointName, FromDer, GeneralName, GeneralSubtree, ParsedExtension, X509Extension,
};

use super::{arcs, bytes, extend, list};

const OCSP: &str = "1.3.6.1.5.5.7.48.1";
const CA_ISSUERS: &str = "1.3.6.1.5.5.7.48.2";

/// The fields that certificates and signing requests both have.
pub(super) fn common_fields(extensions: &[X509Extension<'_>]) -> Json {
    let names = || {
        extensions
            .iter()
            .flat_map(|extension| match extension.parsed_extension() {
                ParsedExtension::SubjectAlternativeName(names) => &names.general_names[..],
                _ => &[],
            })
    };
    let raw = extensions
        .iter()
        .map(|it| json!({"Critical": it.critical, "Id": arcs(&it.oid), "Value": bytes(it.value)}));
    json!({
        "DNSNames": list(names().filter_map(dns_name)),
        "EmailAddresses": list(names().filter_map(email)),
        "Extensions": list(raw),
        "ExtraExtensions": null,
        "IPAddresses": list(names().filter_map(octets).filter_map(address)),
        "URIs": list(names().filter_map(uri).map(url_parts)),
    })
}

pub(super) fn certificate_fields(extensions: &[X509Extension<'_>]) -> Json {
    const NULL: &str = "AuthorityKeyId CRLDistributionPoints ExtKeyUsage IssuingCertificateURL OCSPServer Policies \
        PolicyIdentifiers PolicyMappings SubjectKeyId UnknownExtKeyUsage";
    const FALSE: &str = "BasicConstraintsValid IsCA PermittedDNSDomainsCritical";
    let mut fields = common_fields(extensions);
    extend(
        &mut fields,
        NULL.split(' ').map(|name| (name, Json::Null)).collect(),
    );
    extend(
        &mut fields,
        FALSE.split(' ').map(|name| (name, false)).collect(),
    );
    extend(&mut fields, json!({"KeyUsage": 0}));
    for name in [
        "InhibitAnyPolicy",
        "InhibitPolicyMapping",
        "MaxPathLen",
        "RequireExplicitPolicy",
    ] {
        extend(&mut fields, count(name, None));
    }
    extend(&mut fields, constraints("Permitted", &[]));
    extend(&mut fields, constraints("Excluded", &[]));
    let mut unhandled = Vec::new();
    for extension in extensions {
        match known_fields(extension) {
            Some(known) => {
                for group in known {
                    extend(&mut fields, group);
                }
            }
            None if extension.critical => unhandled.push(arcs(&extension.oid)),
            None => {}
        }
    }
    extend(
        &mut fields,
        json!({"UnhandledCriticalExtensions": list(unhandled)}),
    );
    fields
}

/// The fields that one extension fills, or `None` if Go does not know the extension.
fn known_fields(extension: &X509Extension<'_>) -> Option<Vec<Json>> {
    Some(match extension.parsed_extension() {
        ParsedExtension::SubjectAlternativeName(_) => vec![],
        ParsedExtension::SubjectKeyIdentifier(id) => vec![json!({"SubjectKeyId": bytes(id.0)})],
        ParsedExtension::AuthorityKeyIdentifier(authority) => {
            vec![json!({"AuthorityKeyId": authority.key_identifier.as_ref().map(|id| bytes(id.0))})]
        }
        ParsedExtension::KeyUsage(usage) => vec![json!({"KeyUsage": usage.flags})],
        ParsedExtension::ExtendedKeyUsage(_) => vec![extended_usage(extension.value)?],
        ParsedExtension::BasicConstraints(basic) => vec![
            json!({"BasicConstraintsValid": true, "IsCA": basic.ca}),
            count(
                "MaxPathLen",
                Some(basic.path_len_constraint.map_or(-1, i64::from)),
            ),
        ],
        ParsedExtension::NameConstraints(names) => vec![
            json!({"PermittedDNSDomainsCritical": extension.critical}),
            constraints(
                "Permitted",
                names.permitted_subtrees.as_deref().unwrap_or_default(),
            ),
            constraints(
                "Excluded",
                names.excluded_subtrees.as_deref().unwrap_or_default(),
            ),
        ],
        ParsedExtension::CertificatePolicies(policies) => vec![json!({
            "Policies": list(policies.iter().map(|policy| policy.policy_id.to_id_string())),
            "PolicyIdentifiers": list(policies.iter().map(|policy| arcs(&policy.policy_id))),
        })],
        ParsedExtension::PolicyConstraints(policy) => vec![
            count(
                "RequireExplicitPolicy",
                policy.require_explicit_policy.map(i64::from),
            ),
            count(
                "InhibitPolicyMapping",
                policy.inhibit_policy_mapping.map(i64::from),
            ),
        ],
        ParsedExtension::InhibitAnyPolicy(policy) => {
            vec![count("InhibitAnyPolicy", Some(policy.skip_certs.into()))]
        }
        ParsedExtension::AuthorityInfoAccess(access) => {
            let locations = |method: &str| {
                let entries = access
                    .accessdescs
                    .iter()
                    .filter(|entry| entry.access_method.to_id_string() == method);
                list(entries.filter_map(|entry| uri(&entry.access_location)))
            };
            vec![
                json!({"OCSPServer": locations(OCSP), "IssuingCertificateURL": locations(CA_ISSUERS)}),
            ]
        }
        ParsedExtension::CRLDistributionPoints(points) => {
            let names = points
                .iter()
                .flat_map(|point| match &point.distribution_point {
                    Some(DistributionPointName::FullName(names)) => &names[..],
                    _ => &[],
                });
            vec![json!({"CRLDistributionPoints": list(names.filter_map(uri))})]
        }
        _ => return None,
    })
}

/// A count, and the flag by which Go tells a zero from none.
fn count(name: &str, count: Option<i64>) -> Json {
    json!({name: count.unwrap_or(0), format!("{name}Zero"): count == Some(0)})
}

/// The fields for the extended key usages. Go numbers the usual ones by their last arc, and keeps
/// their order.
fn extended_usage(der: &[u8]) -> Option<Json> {
    let (_, purposes) = <Vec<Oid<'_>>>::from_der(der).ok()?;
    let number = |purpose: &Oid<'_>| match purpose.to_id_string().as_str() {
        "2.5.29.37.0" => Some(0),
        id => id
            .strip_prefix("1.3.6.1.5.5.7.3.")?
            .parse::<u8>()
            .ok()
            .filter(|arc| (1..=9).contains(arc)),
    };
    Some(json!({
        "ExtKeyUsage": list(purposes.iter().filter_map(number)),
        "UnknownExtKeyUsage": list(purposes.iter().filter(|purpose| number(purpose).is_none()).map(arcs)),
    }))
}

fn constraints(kind: &str, subtrees: &[GeneralSubtree<'_>]) -> Json {
    let names = || subtrees.iter().map(|subtree| &subtree.base);
    let ranges = names().filter_map(octets).map(|range| {
        let (network, mask) = range.split_at(range.len() / 2);
        json!({"IP": address(network), "Mask": bytes(mask)})
    });
    json!({
        format!("{kind}DNSDomains"): list(names().filter_map(dns_name)),
        format!("{kind}EmailAddresses"): list(names().filter_map(email)),
        format!("{kind}IPRanges"): list(ranges),
        format!("{kind}URIDomains"): list(names().filter_map(uri)),
    })
}

fn url_parts(url: &str) -> Json {
    let (url, fragment) = url.split_once('#').unwrap_or((url, ""));
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = url.split_once(':').unwrap_or(("", url));
    let (opaque, (host, path)) = match rest.strip_prefix("//") {
        Some(rest) => ("", rest.split_at(rest.find('/').unwrap_or(rest.len()))),
        None => (rest, ("", "")),
    };
    json!({
        "ForceQuery": false, "Fragment": fragment, "Host": host, "OmitHost": false, "Opaque": opaque, "Path": path,
        "RawFragment": "", "RawPath": "", "RawQuery": query, "Scheme": scheme, "User": null,
    })
}

fn address(octets: &[u8]) -> Option<String> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    Some(
        v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
            .ok()?
            .to_string(),
    )
}

fn dns_name<'n>(name: &GeneralName<'n>) -> Option<&'n str> {
    if let GeneralName::DNSName(name) = name {
        Some(name)
    } else {
        None
    }
}

fn email<'n>(name: &GeneralName<'n>) -> Option<&'n str> {
    if let GeneralName::RFC822Name(name) = name {
        Some(name)
    } else {
        None
    }
}

fn uri<'n>(name: &GeneralName<'n>) -> Option<&'n str> {
    if let GeneralName::URI(name) = name {
        Some(name)
    } else {
        None
    }
}

fn octets<'n>(name: &GeneralName<'n>) -> Option<&'n [u8]> {
    if let GeneralName::IPAddress(octets) = name {
        Some(octets)
    } else {
        None
    }
}
