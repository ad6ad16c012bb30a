//! The policies inside the binary, which an argument names as `builtin:NAME`.

pub const PREFIX: &str = "builtin:";

/// The YAML stream of the policies called `name`. The error lists the names that exist.
pub fn source(name: &str) -> Result<&'static str, &'static str> {
    match name {
        "baseline" => Ok(include_str!("baseline.yaml")),
        "restricted" => Ok(concat!(
            include_str!("baseline.yaml"),
            include_str!("restricted.yaml")
        )),
        _ => Err("there are no such built-in policies; use builtin:baseline or builtin:restricted"),
    }
}
