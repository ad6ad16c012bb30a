//! The `attestors` of an ImageValidatingPolicy.

use crate::cel::{Error, Scope, Type};
use crate::cel_policy::compiler::{Code, Compiler};
use crate::cel_policy::kyverno::Job;
use crate::policy::{Node, Parsed};
use crate::verify::{
    Attestor, Identity, RegistryAccess, SignatureCheck, SignatureFormat, Signer, Trust,
    check_types, is_set, text_of,
};
use crate::{Document, Value};

/// The fields that each map of an attestor may have, by the keys that lead to it.
const FIELDS: &[(&[&str], &str)] = &[
    (&[], "name cosign notary"),
    (&["notary"], "certs tsaCerts"),
    (&["notary", "certs"], "value expression"),
    (&["notary", "tsaCerts"], "value expression"),
    (
        &["cosign"],
        "key keyless certificate ctlog source tuf annotations trustedRoot",
    ),
    (&["cosign", "key"], "data expression kms hashAlgorithm"),
    (&["cosign", "certificate"], "cert certChain"),
    (&["cosign", "certificate", "cert"], "value expression"),
    (&["cosign", "certificate", "certChain"], "value expression"),
    (&["cosign", "trustedRoot"], "value expression"),
    (
        &["cosign", "keyless"],
        "identities roots additionalExtensions",
    ),
    (
        &["cosign", "ctlog"],
        "url rekorPubKey ctLogPubKey tsaCertChain insecureIgnoreTlog insecureIgnoreSCT",
    ),
    (&["cosign", "source"], "repository tagPrefix PullSecrets"),
    (&["cosign", "tuf"], "mirror root"),
];

/// The fields of an attestor that hold a string.
const TEXT_FIELDS: &str = "data value kms subject issuer subjectRegExp issuerRegExp roots \
    rekorPubKey ctLogPubKey tsaCertChain repository mirror";

/// The texts that an `expression` beside them may give instead.
const COMPUTED: &[&[&str]] = &[
    &["cosign", "key", "data"],
    &["cosign", "certificate", "cert", "value"],
    &["cosign", "certificate", "certChain", "value"],
    &["cosign", "trustedRoot", "value"],
    &["notary", "certs", "value"],
    &["notary", "tsaCerts", "value"],
];

/// One item of `attestors`.
pub(super) struct NamedAttestor {
    written: Document,
    /// Each expression, with the keys of the text that it gives.
    computed: Vec<(&'static [&'static str], Code)>,
}

impl NamedAttestor {
    pub(super) fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        let at = |keys: &[&'static str]| keys.iter().fold(node.clone(), |it, key| it.field(key));
        for (keys, fields) in FIELDS {
            at(keys).expect_fields(fields)?;
        }
        check_types(node, TEXT_FIELDS)?;
        node.field("name").required_str()?;
        let signers: [&[&str]; 4] = [
            &["cosign", "key"],
            &["cosign", "keyless"],
            &["cosign", "certificate"],
            &["notary", "certs"],
        ];
        let given = signers.iter().filter(|keys| !at(keys).value().is_null());
        if given.count() != 1 {
            return Err(node.error(
                "give exactly one of cosign.key, cosign.keyless, cosign.certificate and notary.certs",
            ));
        }
        let keyless = at(&["cosign", "keyless"]);
        if !keyless.value().is_null() && keyless.field("identities").items()?.is_empty() {
            return Err(keyless.error("name who may sign in `identities`"));
        }
        let mut unread = vec![keyless.optional("additionalExtensions")];
        for identity in keyless.field("identities").items()? {
            identity
                .expect_fields("subject issuer subjectRegExp issuerRegExp subjectExpression")?;
            if identity.fields().is_empty() {
                return Err(identity.error("name who may sign, with a `subject` and an `issuer`"));
            }
            unread.push(identity.optional("subjectExpression"));
        }
        for field in unread.into_iter().flatten() {
            field.warn("Kyverno accepts this field and never reads it, so it restricts nothing");
        }
        let mut computed = Vec::new();
        for &keys in COMPUTED {
            if let Some(expression) = at(&keys[..keys.len() - 1]).optional("expression") {
                computed.push((keys, compiler.compile(&expression, &[Type::String])?));
            }
        }
        Ok(NamedAttestor {
            written: Document::new(node.value()),
            computed,
        })
    }

    /// The attestor as the policy has it, which is its value in the variable `attestors`.
    pub(super) fn written(&self) -> Value<'_> {
        self.written.value()
    }

    /// Evaluates the attestor's expressions for one object.
    pub(super) fn evaluate<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        access: &RegistryAccess,
    ) -> Result<Attestor<'a>, Error<'a>> {
        let arena = job.subject.run.arena;
        let scope = Scope::new(job.env, arena, &job.subject);
        let mut fields = self.written();
        for (keys, code) in &self.computed {
            fields = arena.with(fields, keys, Value::Str(code.string(arena, &scope)?));
        }
        Ok(match fields.at(&["cosign"]) {
            Value::Null => notary(fields.at(&["notary"]), access.clone()),
            fields => cosign(fields, access.clone()),
        })
    }
}

fn value_of(parent: Value<'_>, key: &str) -> Option<String> {
    text_of(parent.at(&[key]), "value")
}

fn notary<'a>(fields: Value<'a>, access: RegistryAccess) -> Attestor<'a> {
    let signer = Signer::IssuedBy(value_of(fields, "certs"));
    let mut check = SignatureCheck::new(SignatureFormat::Notary, signer, access);
    check.trust.timestamp_chain = value_of(fields, "tsaCerts");
    Attestor::new(check)
}

fn cosign<'a>(fields: Value<'a>, mut access: RegistryAccess) -> Attestor<'a> {
    let key = fields.at(&["key"]);
    let keyless = fields.at(&["keyless"]);
    let certificate = fields.at(&["certificate"]);
    let signer = if !key.is_null() {
        let text = text_of(key, "data").or_else(|| text_of(key, "kms"));
        Signer::Key(text.unwrap_or_default())
    } else if !keyless.is_null() {
        Signer::IssuedBy(text_of(keyless, "roots"))
    } else {
        let chain = value_of(certificate, "certChain");
        Signer::of_certificates(value_of(certificate, "cert"), chain)
    };
    let source = fields.at(&["source"]);
    for secret in source.at(&["PullSecrets"]).items() {
        access.secrets.extend(text_of(*secret, "name"));
    }
    let ctlog = fields.at(&["ctlog"]);
    let tuf = fields.at(&["tuf"]);
    let check = SignatureCheck {
        hash: text_of(key, "hashAlgorithm").filter(|hash| hash != "sha256"),
        repository: text_of(source, "repository"),
        tag_prefix: text_of(source, "tagPrefix"),
        trust: Trust {
            ignore_log: is_set(ctlog, "insecureIgnoreTlog"),
            ignore_sct: is_set(ctlog, "insecureIgnoreSCT"),
            log_key: text_of(ctlog, "rekorPubKey"),
            certificate_log_key: text_of(ctlog, "ctLogPubKey"),
            timestamp_chain: text_of(ctlog, "tsaCertChain"),
            trusted_root: value_of(fields, "trustedRoot"),
            tuf_mirror: text_of(tuf, "mirror"),
            tuf_root: text_of(tuf.at(&["root"]), "data"),
            tuf_root_file: text_of(tuf.at(&["root"]), "path"),
        },
        ..SignatureCheck::new(SignatureFormat::BundleOrCosign, signer, access)
    };
    let identities = keyless.at(&["identities"]).items().iter();
    Attestor {
        identities: identities.map(|it| Identity::read(*it, false)).collect(),
        annotations: fields.at(&["annotations"]),
        ..Attestor::new(check)
    }
}
