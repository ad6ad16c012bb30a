use super::{Schema, Schemas, Shape, catalog, kinds, pod_template};
use crate::reads::path_of;
use crate::{Document, ReadStep, ResourceType, Value};

fn shape_in_pod(path: &str) -> Option<Shape> {
    let steps: Vec<_> = path
        .split('.')
        .map(|step| match step {
            "[]" => ReadStep::AnyItem,
            "*" => ReadStep::AnyKey,
            key => ReadStep::Key(key.into()),
        })
        .collect();
    Some(Schema::built_in("v1", "Pod")?.at(&steps)?.shape())
}

#[test]
fn a_pods_fields_have_their_shapes() {
    for (path, shape) in [
        ("metadata.labels", Some(Shape::Map)),
        ("metadata.labels.team", Some(Shape::String)),
        ("spec.containers", Some(Shape::List)),
        ("spec.containers.[].ports.[].hostPort", Some(Shape::Integer)),
        (
            "spec.containers.[].resources.limits.*",
            Some(Shape::Quantity),
        ),
        (
            "spec.containers.[].livenessProbe.tcpSocket.port",
            Some(Shape::IntOrString),
        ),
        ("spec.securityContext.[].runAsNonRoot", Some(Shape::Boolean)),
        (
            "metadata.managedFields.[].fieldsV1.anything",
            Some(Shape::Any),
        ),
        ("spec.containers.image", None),
        ("spec.hostNetwrok", None),
        ("spec.hostNetwork.enabled", None),
    ] {
        assert_eq!(shape_in_pod(path), shape, "{path}");
    }
}

#[test]
fn the_server_fills_in_more_than_is_required() {
    let spec = Schema::built_in("v1", "Pod")
        .unwrap()
        .field("spec")
        .unwrap();
    let container = spec.field("containers").unwrap().item().unwrap();
    assert_eq!(container.required().collect::<Vec<_>>(), ["name"]);
    assert!(container.always_has("image") && container.always_has("resources"));
    assert!(!container.always_has("securityContext"));
    let choices = container.field("imagePullPolicy").unwrap().choices();
    assert!(choices.contains(&Value::Str("Always")));
}

#[test]
fn a_custom_resource_has_metadata_and_its_own_fields() {
    let crd = Document::from_yaml(
        "spec:
          group: example.com
          names: {kind: Widget}
          versions:
          - name: v1
            schema:
              openAPIV3Schema:
                properties:
                  metadata: {type: object}
                  spec: {properties: {size: {type: integer}}}
                  status: {properties: {a: {}}, x-kubernetes-preserve-unknown-fields: true}",
    );
    let mut schemas = Schemas::default();
    schemas.add_crd(crd.unwrap().value());
    assert!(schemas.of("example.com/v2", "Widget").is_none());
    let widget = schemas.of("example.com/v1", "Widget").unwrap();
    let has = |keys: &[&str]| widget.at(&path_of(keys)).is_some();
    assert!(has(&["kind"]) && has(&["spec", "size"]) && has(&["status", "b", "c"]));
    assert!(has(&["metadata", "labels", "team"]));
    assert!(!has(&["spec", "sise"]) && !has(&["metadata", "lables"]));
}

#[test]
fn the_lists_of_kinds_agree_with_the_table() {
    let resources = catalog::built_in().at(&["resources"]).items();
    assert!(resources.len() > 50);
    for resource in resources {
        let &[
            Value::Str(api_version),
            Value::Str(plural),
            Value::Str(kind),
            namespaced,
        ] = resource.items()
        else {
            panic!("{resource}");
        };
        // Reviews are never stored, so no scan guesses at them.
        if plural.contains('/') || kind.ends_with("Review") {
            continue;
        }
        let guessed = ResourceType::guess(api_version, kind);
        assert_eq!(guessed.plural, plural);
        assert_eq!(Value::Bool(guessed.namespaced), namespaced, "{kind}");
        if let Some(template) = pod_template(kind) {
            let pod = Schema::built_in(api_version, kind).unwrap();
            for list in kinds::CONTAINER_LISTS {
                let path = path_of(&[template, &["spec", list]].concat());
                assert_eq!(pod.at(&path).map(Schema::shape), Some(Shape::List));
            }
        }
    }
}
