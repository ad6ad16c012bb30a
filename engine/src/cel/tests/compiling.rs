//! What does not compile, and the limits.

use super::*;

const OVER_COST: &str = "error: operation cancelled: actual cost limit exceeded";

#[test]
fn mistakes_are_found_and_placed() {
    check_table(
        &env(Dialect::Kubernetes),
        "
        1 + ) => invalid at 4: unexpected token
        'é' == objekt.a => invalid at 8: undeclared reference to 'objekt'
        params.a // a comment => invalid at 0: undeclared reference to 'params'
        object.a.sizes() => invalid at 14: undeclared reference to 'sizes'; did you mean 'size'?
        object.a.split() => invalid at 14: found no matching overload for 'split' applied to '(dyn)'
        size(1) => invalid at 0: found no matching overload for 'size' applied to '(int)'
        variables.none => invalid at 9: undefined field 'none'
        request.object => invalid at 7: undefined field 'object'; there are operation, name, namespace, kind, resource, subResource, requestKind, requestResource, requestSubResource, userInfo, dryRun, options
        namespaceObject.labels => invalid at 15: undefined field 'labels'; there are metadata, spec, status
        [1].all(x, true) && x => invalid at 20: undeclared reference to 'x'
        size(object) == '1' => invalid at 13: found no matching overload for '_==_' applied to '(int, string)'
        1 + 1.0 => invalid at 2: found no matching overload for '_+_' applied to '(int, double)'
        true ? 1 : 'a' => invalid at 5: found no matching overload for '_?_:_' applied to '(bool, int, string)'
        true && 'a' => invalid at 8: expected type 'bool' but found 'string'
        [1, 'a'] => invalid at 4: expected type 'int' but found 'string'
        [object.a, 'a'] => invalid at 11: expected type 'dyn' but found 'string'
        'a'.b => invalid at 3: type 'string' does not support field selection
        'a'.all(x, true) => invalid at 0: expression of type 'string' cannot be range of a comprehension
        duration('1d') => invalid at 0: invalid duration argument
        'a'.matches('(') => invalid at 11: invalid matches argument: error parsing regexp: missing closing ): `(`
        JSONPatch{to: 1} => invalid at 12: undefined field 'to'
        Pod{} => invalid at 0: undeclared reference to 'Pod'
        math.abs(1) => invalid at 0: undeclared reference to 'math'
        cel.bind(x, 1, x) => invalid at 0: undeclared reference to 'cel'
        resource.List('v1', 'pods', '') => invalid at 0: undeclared reference to 'resource'
        ",
    );
    assert_eq!(
        result("true &&\n  1 +\n  * 2"),
        "invalid at 16: unexpected token"
    );
}

#[test]
fn an_unknown_function_is_named_with_the_nearest_one() {
    check_table(
        &env(Dialect::Kyverno),
        "
        resource.gett('v1', 'pods', 'a', 'b') => invalid at 13: undeclared reference to 'resource.gett'; did you mean 'resource.get'?
        http.delete('u') => invalid at 11: undeclared reference to 'http.delete'; http has client, get, post
        parseImageRefrence('a') => invalid at 0: undeclared reference to 'parseImageRefrence'; did you mean 'parseImageReference'?
        [1].exist(x, true) => invalid at 9: undeclared reference to 'exist'; did you mean 'exists'?
        ['a'].all(image, image.startWith('a')) => invalid at 32: undeclared reference to 'startWith'; did you mean 'startsWith'?
        object.frobnicate() => invalid at 17: undeclared reference to 'frobnicate'
        resourse.get('a') => invalid at 0: undeclared reference to 'resourse'
        ",
    );
}

#[test]
fn the_result_type_is_known_only_where_it_is_certain() {
    let env = env(Dialect::Kyverno);
    let may_be_bool = |source| env.compile(source).unwrap().may_be(Type::Bool);
    assert!(
        ["object.a", "1 < 2", "object.?a.orValue(1)", "dyn(1)"]
            .into_iter()
            .all(may_be_bool)
    );
    assert!(
        !["'a' + object.a", "object.?a", "size(object)", "[]"]
            .into_iter()
            .any(may_be_bool)
    );
}

#[test]
fn every_kind_of_depth_is_refused_before_the_stack_overflows() {
    let shapes = [
        ("(", "1", ")"),
        ("[", "1", "]"),
        ("{1:", "1", "}"),
        ("dyn(", "1", ")"),
        ("[1].map(x,", "1", ")"),
        ("1+", "1", ""),
        ("-!", "object", ""),
        ("true?1:", "1", ""),
        ("true?1:true?1:true?1:true?1:true?1:(", "1", ")"),
        ("-!-!-!-!(", "object", ")"),
        ("(", "1", "+1+1+1+1+1+1)"),
        ("", "object", ".a"),
        ("", "object", ".?a"),
        ("", "object", "[0]"),
        ("", "''", ".trim()"),
        ("", "[1]", ".map(x,x)"),
    ];
    for (before, core, after) in shapes {
        let nested = |depth| format!("{}{core}{}", before.repeat(depth), after.repeat(depth));
        let refused = |depth: &usize| {
            syntax::parse(&nested(*depth)).is_err_and(|error| error.message.contains("limit"))
        };
        let first_refused = (0..300)
            .collect::<Vec<_>>()
            .partition_point(|depth| !refused(depth));
        assert!(
            (16..300).contains(&first_refused),
            "{before}{core}{after} from {first_refused}"
        );
        assert!(!result(&nested(first_refused - 1)).contains("limit"));
        assert!(refused(&2500) && refused(&100_000));
    }
}

#[test]
fn long_flat_expressions_are_not_deep() {
    assert_eq!(
        result(&vec!["object.data.one + 'a' == '1a'"; 2000].join(" && ")),
        "true"
    );
    assert_eq!(
        result(&format!(
            "size([{}])",
            "true ? object.data : null,".repeat(2000)
        )),
        "2000"
    );
}

#[test]
fn a_chain_of_variables_counts_towards_depth() {
    let mut env = env(Dialect::Kyverno);
    env.define("v0", "[1]").unwrap();
    let chained = |n: &usize| {
        env.define(&format!("v{n}"), &format!("variables.v{}.map(x, x)", n - 1))
            .is_ok()
    };
    let last = (1..1000).take_while(chained).last().unwrap();
    assert!((200..999).contains(&last));
    assert_eq!(run(&env, &format!("variables.v{}", last - 1)).0, "[1]");
}

#[test]
fn runaway_expressions_stop_at_the_cost_limit() {
    let doubled = |seed: &str, double: &str, end: &str| {
        format!(
            "cel.bind(x, {seed}, {}{end}{})",
            format!("cel.bind(x, {double}, ").repeat(50),
            ")".repeat(50)
        )
    };
    let wide = vec!["true"; 500].join(" || ");
    for source in [
        format!("cel.bind(l, lists.range(1000), l.all(a, l.all(b, l.all(c, {wide})))) || true"),
        "lists.range(9223372036854775807)".to_owned(),
        doubled("'ab'", "x + x", "x"),
        doubled("'ab'", "x.replace('', x)", "x"),
        doubled("[1]", "x + x", "x"),
        "lists.range(2000).map(x, gzip.compress(''))".to_owned(),
        doubled("[1]", "[x, x]", "x == x"),
        doubled("[1]", "[x, x]", "x.flatten(99)"),
        doubled("[1]", "[x, x]", "'%s'.format([x])"),
    ] {
        assert_eq!(result(&source), OVER_COST, "{source}");
    }
    assert_eq!(
        result(&doubled("[1]", "[x, x]", "x")),
        "error: the result is over the limit of 1000000 values"
    );
}
