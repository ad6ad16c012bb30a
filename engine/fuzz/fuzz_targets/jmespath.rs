//! Any JMESPath expression is refused at a place in its text, or gives an error or valid JSON.
#![no_main]

use kyverno_engine::jmespath::{self, Expression};
use kyverno_engine::{Arena, Value};

libfuzzer_sys::fuzz_target!(|source: &str| {
    let expression = match Expression::compile(source) {
        Ok(expression) => expression,
        Err(error) => return assert!(source.is_char_boundary(error.offset)),
    };
    assert!(!expression.outline().is_empty());
    let arena = Arena::new();
    if let Ok(result) = expression.search(&arena, kyverno_fuzz::pod())
        && let Err(error) = Value::from_json(&arena, &jmespath::to_json(result))
    {
        // An expression can build a deeper value than the reader takes.
        assert!(error.to_string().contains("recursion limit"), "{error}");
    }
});
