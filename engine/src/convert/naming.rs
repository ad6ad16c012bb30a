//! Gives a name to what a policy's expressions repeat.

use super::expr::{Expr, Operator, name};
use super::scope::{Variable, identifier};

/// An expression that is shorter than this reads as well as a variable's name.
const SHORTEST_NAMED: usize = 48;

/// Moves repeated parts of `code`, and joined lists of containers, into `variables`.
pub(super) fn name_repeats(code: &mut [&mut Expr], variables: &mut Vec<Variable>) {
    while let Some(part) = longest_repeat(code) {
        let is_joined = is_joined_containers(&part);
        let stem = if is_joined {
            "allContainers".to_owned()
        } else {
            identifier(part.last_field().unwrap_or("value"))
        };
        let numbered = (1..).map(|number| {
            if number == 1 {
                stem.clone()
            } else {
                format!("{stem}{number}")
            }
        });
        let chosen = numbered
            .into_iter()
            .find(|free| variables.iter().all(|known| known.name != *free))
            .unwrap_or(stem.clone());
        let read = name("variables").field(&chosen);
        for expr in code.iter_mut() {
            **expr = expr.replace(&part, &read);
        }
        variables.push(Variable {
            name: chosen,
            value: part,
        });
    }
}

fn is_joined_containers(expr: &Expr) -> bool {
    let is_containers = |part: &&Expr| {
        matches!(part, Expr::Select(..) | Expr::OrValue(..))
            && part
                .last_field()
                .is_some_and(|field| field.to_lowercase().ends_with("containers"))
    };
    matches!(expr, Expr::Binary(Operator::Add, ..)) && expr.addends().iter().all(is_containers)
}

fn longest_repeat(code: &[&mut Expr]) -> Option<Expr> {
    let mut candidates = Vec::new();
    for expr in code {
        collect_candidates(expr, &mut candidates);
    }
    let is_worth_a_name = |part: &&&Expr| {
        is_joined_containers(part) || candidates.iter().filter(|other| other == part).count() > 1
    };
    candidates
        .iter()
        .filter(is_worth_a_name)
        .max_by_key(|part| part.to_string().len())
        .map(|part| (*part).clone())
}

/// Collects the parts that could be variables: long reads and computed values that depend on no loop.
fn collect_candidates<'e>(expr: &'e Expr, found: &mut Vec<&'e Expr>) {
    let is_value = match expr {
        Expr::OrValue(..) | Expr::Loop(_) => !expr.is_test(),
        _ => is_joined_containers(expr),
    };
    let is_patch = expr.count(&|node| matches!(node, Expr::Struct(..))) > 0;
    if is_value
        && !is_patch
        && !expr.has_free_variable()
        && expr.to_string().len() >= SHORTEST_NAMED
    {
        found.push(expr);
    }
    for child in expr.children() {
        collect_candidates(child, found);
    }
}
