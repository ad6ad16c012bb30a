//! The scalars of a pattern, such as `"?*"`, `"<=2Gi"` or `"{{ request.namespace }}"`.

use super::Unsupported;
use super::condition::for_each_flag;
use super::expr::{
    Expr, FALSE, Operator as Op, TRUE, all, and, binary, call, choose, equal, is_in, name, not, or,
    text,
};
use super::scope::Scope;
use super::strings::{compare_as, fits, is_duration, is_quantity, number};
use super::term::{Case, Term, Test};
use super::types::Class;
use crate::Value;
use crate::classic::pattern::Leaf;
use crate::classic::pattern::leaf::{Kind, Operand, Operator, Test as LeafTest};
use crate::go::wildcard;

/// Whether `subject` matches a scalar of a pattern. An absent subject is null.
pub(super) fn check(leaf: &Leaf, subject: &Case, scope: &Scope<'_>) -> Result<Test, Unsupported> {
    if leaf.text().contains("{{") {
        return with_variables(leaf.text(), subject, scope);
    }
    let if_present = each_item(subject, &|item| matches(leaf, item))?;
    let holds = choose(
        subject.when.clone(),
        if_present,
        Expr::Bool(leaf.matches(Value::Null)),
    );
    Ok(Test { holds, is_ok: TRUE })
}

/// Applies `test` to a value, or to each of its items if it is a list.
fn each_item(
    subject: &Case,
    test: &dyn Fn(&Case) -> Result<Expr, Unsupported>,
) -> Result<Expr, Unsupported> {
    if subject.of.class != Class::List && !subject.may_be_list() {
        return test(subject);
    }
    let list = subject.as_list();
    let item = list.value.item_variable();
    Ok(all(
        list.value,
        &item,
        test(&Case::new(item.read(), list.of.item()))?,
    ))
}

/// Whether one value that is present matches a scalar without variables.
pub(super) fn matches(leaf: &Leaf, subject: &Case) -> Result<Expr, Unsupported> {
    let value = subject.value.clone();
    Ok(match (&leaf.kind, subject.of.class) {
        (_, Class::Map | Class::List) => FALSE,
        (_, Class::Bool) => for_each_flag(&value, |flag| leaf.matches(Value::Bool(flag))),
        (Kind::Null, Class::Text) => equal(value, text("")),
        (Kind::Null, Class::Number) => equal(value, Expr::Int(0)),
        (Kind::Null, _) => is_in(value, Expr::List(vec![FALSE, Expr::Int(0), text("")])),
        (Kind::Bool(flag), Class::Any) => equal(value, Expr::Bool(*flag)),
        (Kind::Bool(_), _) => FALSE,
        (Kind::Int(wanted), Class::Number) => equal(value, Expr::Int(*wanted)),
        (Kind::Float(wanted), Class::Number) => equal(value, number(*wanted)),
        (Kind::Int(_) | Kind::Float(_), _) => equal(subject.as_text(), text(leaf.text())),
        (Kind::Tests(alternatives), _) => {
            let mut any = Vec::new();
            let is_range = alternatives.len() == 1
                && matches!(
                    alternatives[0][..],
                    [LeafTest::Inside(..) | LeafTest::Outside(..)]
                );
            // Text such as `1-5` is also accepted as itself.
            if subject.of.class == Class::Text && is_range {
                any.push(equal(value, text(leaf.text())));
            }
            for tests in alternatives {
                let tests = tests.iter().map(|test| passes(test, subject));
                any.push(and(tests.collect::<Result<Vec<_>, _>>()?));
            }
            or(any)
        }
    })
}

fn passes(test: &LeafTest, subject: &Case) -> Result<Expr, Unsupported> {
    Ok(match test {
        LeafTest::Compare(operator, operand) => compare(as_cel(*operator), operand, subject)?,
        LeafTest::Inside(low, high) => and([
            compare(Op::GreaterOrEqual, low, subject)?,
            compare(Op::LessOrEqual, high, subject)?,
        ]),
        LeafTest::Outside(low, high) => or([
            compare(Op::Less, low, subject)?,
            compare(Op::Greater, high, subject)?,
        ]),
    })
}

fn as_cel(operator: Operator) -> Op {
    match operator {
        Operator::Equal => Op::Equal,
        Operator::NotEqual => Op::NotEqual,
        Operator::Less => Op::Less,
        Operator::LessOrEqual => Op::LessOrEqual,
        Operator::Greater => Op::Greater,
        Operator::GreaterOrEqual => Op::GreaterOrEqual,
    }
}

/// Compares as durations if both sides are, else as quantities, else as text with wildcards.
fn compare(operator: Op, operand: &Operand, subject: &Case) -> Result<Expr, Unsupported> {
    let pattern = operand.text.as_str();
    if let (Some(quantity), Class::Number) = (operand.quantity, subject.of.class) {
        return Ok(binary(
            operator,
            subject.value.clone(),
            number(quantity.as_f64()),
        ));
    }
    let is_match = fits_as_text(pattern, subject)?;
    let mut result = match operator {
        Op::Equal => is_match,
        Op::NotEqual => not(is_match),
        _ => FALSE,
    };
    let read_as = |reader| compare_as(reader, operator, subject.as_text(), text(pattern));
    if operand.quantity.is_some() {
        // Text that is no quantity cannot be the same text as one.
        let otherwise = Expr::Bool(operator == Op::NotEqual);
        result = choose(is_quantity(subject), read_as("quantity"), otherwise);
    }
    if operand.duration.is_some() {
        result = choose(is_duration(subject), read_as("duration"), result);
    }
    Ok(result)
}

/// Whether a wildcard pattern matches a scalar. Kyverno prints a number as `8.08E+03` for this.
fn fits_as_text(pattern: &str, subject: &Case) -> Result<Expr, Unsupported> {
    let fits_any_number = matches!(pattern.trim_matches('*'), "" | "?") && pattern.contains('*');
    let fits_some_number = wildcard::contains(pattern)
        && pattern
            .chars()
            .all(|c| c.is_ascii_digit() || "*?.E+-".contains(c));
    Ok(match subject.of.class {
        Class::Text => fits(subject.value.clone(), pattern),
        Class::Number | Class::Quantity if fits_any_number => TRUE,
        Class::Number if fits_some_number => {
            return Err(Unsupported::new(
                "a wildcard is matched against a number, which Kyverno prints with an exponent",
                "use a range such as `8000-8999`",
            ));
        }
        Class::Number => FALSE,
        Class::Any if fits_any_number => {
            let is_map = equal(call("type", [subject.value.clone()]), name("map"));
            and([not(is_map), fits(subject.value.clone(), pattern)])
        }
        _ if wildcard::contains(pattern) || matches!(pattern, "true" | "false") => {
            fits(subject.as_text(), pattern)
        }
        _ => equal(subject.value.clone(), text(pattern)),
    })
}

/// Converts a scalar with variables. Kyverno reads operators and wildcards in their values too, so
/// only those that cannot hold any are converted.
fn with_variables(source: &str, subject: &Case, scope: &Scope<'_>) -> Result<Test, Unsupported> {
    let spliced = scope.splice(source)?;
    if spliced
        .values
        .iter()
        .flat_map(|value| &value.cases)
        .any(|case| !case.of.is_plain)
    {
        return Err(Unsupported::new(
            "a variable in this pattern may hold wildcards or operators, which CEL would not apply",
            "compare the two in a `deny` condition",
        ));
    }
    let mut any = Vec::new();
    for alternative in spliced.text.split('|') {
        let mut tests = Vec::new();
        for test in alternative.split('&').map(str::trim) {
            let prefixes = [
                (">=", Op::GreaterOrEqual),
                ("<=", Op::LessOrEqual),
                (">", Op::Greater),
                ("<", Op::Less),
                ("!", Op::NotEqual),
            ];
            let prefixed = prefixes
                .into_iter()
                .find_map(|(prefix, operator)| Some((operator, test.strip_prefix(prefix)?.trim())));
            let (operator, operand) = prefixed.unwrap_or((Op::Equal, test));
            let stem = operand.trim_matches('*');
            if wildcard::contains(stem) {
                return Err(Unsupported::new(
                    "a wildcard stands between variables and text",
                    "use `regex_match` in a `deny` condition",
                ));
            }
            let stars = Stars {
                before: operand.starts_with('*'),
                after: operand.ends_with('*'),
            };
            tests.push(compare_with_term(
                operator,
                &spliced.resolve(stem)?,
                stars,
                subject,
            )?);
        }
        any.push(and(tests));
    }
    Ok(Test {
        holds: or(any),
        is_ok: and(spliced.values.into_iter().map(|value| value.is_ok)),
    })
}

/// Whether an operand has a `*` at either end.
#[derive(Clone, Copy)]
struct Stars {
    before: bool,
    after: bool,
}

fn compare_with_term(
    operator: Op,
    operand: &Term,
    stars: Stars,
    subject: &Case,
) -> Result<Expr, Unsupported> {
    let mut result = and([not(operand.is_present()), not(subject.when.clone())]);
    for case in &operand.cases {
        let if_present = each_item(subject, &|item| {
            Ok(compare_with_case(operator, case, stars, item))
        })?;
        // An absent field counts as zero among amounts.
        let if_absent = match case.of.class {
            Class::Quantity => compare_as("quantity", operator, text("0"), case.as_text()),
            _ => FALSE,
        };
        result = or([
            result,
            and([
                case.when.clone(),
                choose(subject.when.clone(), if_present, if_absent),
            ]),
        ]);
    }
    Ok(result)
}

fn compare_with_case(operator: Op, operand: &Case, stars: Stars, subject: &Case) -> Expr {
    let is_amount = |side: &Case| matches!(side.of.class, Class::Quantity | Class::Number);
    let function = match (stars.before, stars.after) {
        (true, true) => "contains",
        (true, false) => "endsWith",
        (false, true) => "startsWith",
        _ if subject.of.class == Class::Number && operand.of.class == Class::Number => {
            return binary(operator, subject.value.clone(), operand.value.clone());
        }
        _ if is_amount(subject)
            || is_amount(operand)
            || !matches!(operator, Op::Equal | Op::NotEqual) =>
        {
            let as_amounts = compare_as("quantity", operator, subject.as_text(), operand.as_text());
            return choose(
                and([is_quantity(subject), is_quantity(operand)]),
                as_amounts,
                Expr::Bool(operator == Op::NotEqual),
            );
        }
        _ => return binary(operator, subject.as_text(), operand.as_text()),
    };
    let is_match = subject.as_text().method(function, [operand.as_text()]);
    match operator {
        Op::Equal => is_match,
        Op::NotEqual => not(is_match),
        _ => FALSE,
    }
}
