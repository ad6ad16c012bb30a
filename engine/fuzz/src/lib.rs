//! What the fuzz targets share.

use std::hint::black_box;
use std::sync::LazyLock;

use kyverno_engine::{Arena, Document, PolicySet, Request, ResourceType, Value};

/// A Pod with a value of every type, for expressions to read.
pub fn pod() -> Value<'static> {
    static POD: LazyLock<Document> =
        LazyLock::new(|| Document::from_yaml(include_str!("pod.yaml")).unwrap());
    POD.value()
}

/// Judges `object`, and writes it out as the policies left it.
pub fn judge(policies: &PolicySet, object: Value<'_>) {
    let arena = Arena::new();
    let resource_type =
        ResourceType::guess(object.str_at(&["apiVersion"]), object.str_at(&["kind"]));
    let mut request = Request::new(object, &resource_type);
    request.all_violations = true;
    black_box(policies.evaluate(&arena, request).object.to_string());
}
