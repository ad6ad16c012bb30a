//! A YAML stream of policies, exceptions and objects: each policy is refused, or judges each object.
#![no_main]

use kyverno_engine::{Added, Arena, PolicySet, yaml};

libfuzzer_sys::fuzz_target!(|stream: &str| {
    let arena = Arena::new();
    let mut builder = PolicySet::builder();
    let mut objects = vec![kyverno_fuzz::pod()];
    for document in
        yaml::documents(stream).filter_map(|range| yaml::read(&arena, &stream[range]).ok())
    {
        if let Ok(Added::Nothing) = builder.add(document) {
            objects.push(document);
        }
    }
    let policies = builder.build();
    for object in objects {
        kyverno_fuzz::judge(&policies, object);
    }
});
