//! The operators, and the types that they take.

use super::{Lowered, Lowering, step};
use crate::cel::Type;
use crate::cel::node::{Constant, Item, Node, Operator};
use crate::cel::syntax::{Kind, Syntax};

impl<'s> Lowering<'s> {
    /// Lowers a call without a receiver, which is an operator or else a function.
    pub(super) fn operator_or_call(
        &mut self,
        syntax: &Syntax,
        name: &str,
        arguments: &'s [Syntax],
    ) -> Lowered {
        match (name, arguments) {
            ("_&&_" | "_||_", _) => self.logic(name == "_||_", arguments),
            ("!_", [operand]) => Ok((
                Node::Not(Box::new(self.lower_as(operand, Type::Bool)?)),
                Type::Bool,
            )),
            ("-_", [operand]) => self.negate(syntax, operand),
            ("_?_:_", [test, yes, no]) => self.conditional(syntax, test, yes, no),
            ("_[_]" | "_[?_]", [owner, key]) => self.index(syntax, name, owner, key),
            (
                "_?._",
                [
                    owner,
                    Syntax {
                        kind: Kind::Literal(Constant::Str(field)),
                        ..
                    },
                ],
            ) => Ok(step(
                self.owner_of(syntax, owner, field)?,
                Item {
                    value: Node::text(field),
                    optional: true,
                },
            )),
            ("dyn", [operand]) => Ok((self.lower(operand)?.0, Type::Dyn)),
            (_, [left, right]) if let Some(operator) = Operator::named(name) => {
                self.binary(syntax, operator, left, right)
            }
            _ => self.call(syntax, None, name.trim_start_matches('.'), arguments),
        }
    }

    /// Lowers `||` if `settled_by` is true, and otherwise `&&`.
    fn logic(&mut self, settled_by: bool, operands: &'s [Syntax]) -> Lowered {
        let operands = operands
            .iter()
            .map(|operand| self.lower_as(operand, Type::Bool))
            .collect::<Lowered<_>>()?;
        Ok((
            Node::Logic {
                settled_by,
                operands,
            },
            Type::Bool,
        ))
    }

    fn negate(&mut self, syntax: &Syntax, operand: &'s Syntax) -> Lowered {
        match self.lower(operand)? {
            (node, known @ (Type::Dyn | Type::Int | Type::Double)) => {
                Ok((Node::Negate(Box::new(node)), known))
            }
            (_, other) => Err(syntax.no_overload("-_", &[other])),
        }
    }

    fn conditional(
        &mut self,
        syntax: &Syntax,
        test: &'s Syntax,
        yes: &'s Syntax,
        no: &'s Syntax,
    ) -> Lowered {
        let test = self.lower_as(test, Type::Bool)?;
        let (yes, yes_type) = self.lower(yes)?;
        let (no, no_type) = self.lower(no)?;
        if !yes_type.mixes_with(no_type) {
            return Err(syntax.no_overload("_?_:_", &[Type::Bool, yes_type, no_type]));
        }
        Ok((
            Node::Conditional(Box::new([test, yes, no])),
            yes_type.or(no_type),
        ))
    }

    /// Lowers `owner[key]` or `owner[?key]`.
    fn index(
        &mut self,
        syntax: &Syntax,
        name: &str,
        owner: &'s Syntax,
        key: &'s Syntax,
    ) -> Lowered {
        let owner = self.lower(owner)?;
        let (key, key_type) = self.lower(key)?;
        match (owner.1, key_type) {
            (Type::Dyn | Type::Map | Type::Optional, _) | (Type::List, Type::Dyn | Type::Int) => {
                Ok(step(
                    owner,
                    Item {
                        value: key,
                        optional: name == "_[?_]",
                    },
                ))
            }
            _ => Err(syntax.no_overload(name, &[owner.1, key_type])),
        }
    }

    fn binary(
        &mut self,
        syntax: &Syntax,
        operator: Operator,
        left: &'s Syntax,
        right: &'s Syntax,
    ) -> Lowered {
        let (left, a) = self.lower(left)?;
        let (right, b) = self.lower(right)?;
        let result = result_type(operator, a, b)
            .ok_or_else(|| syntax.no_overload(operator.name(), &[a, b]))?;
        Ok((Node::Binary(operator, Box::new([left, right])), result))
    }
}

/// The type of an operator's result. Returns `None` when it takes no operands of these types.
fn result_type(operator: Operator, a: Type, b: Type) -> Option<Type> {
    use Type::*;
    let ordered = |known: Type| known == Dyn || known.is_ordered();
    let (alike, mixed): (&[Type], &[[Type; 3]]) = match operator {
        Operator::Equal | Operator::NotEqual => return a.mixes_with(b).then_some(Bool),
        Operator::In => return matches!(b, Dyn | List | Map).then_some(Bool),
        Operator::Less | Operator::LessOrEqual | Operator::Greater | Operator::GreaterOrEqual => {
            return (ordered(a) && ordered(b) && (a.overlaps(b) || a.is_number() && b.is_number()))
                .then_some(Bool);
        }
        Operator::Add => (
            &[Int, Uint, Double, String, Bytes, List, Duration],
            &[
                [Timestamp, Duration, Timestamp],
                [Duration, Timestamp, Timestamp],
            ],
        ),
        Operator::Subtract => (
            &[Int, Uint, Double, Duration],
            &[
                [Timestamp, Duration, Timestamp],
                [Timestamp, Timestamp, Duration],
            ],
        ),
        Operator::Multiply | Operator::Divide => (&[Int, Uint, Double], &[]),
        Operator::Remainder => (&[Int, Uint], &[]),
    };
    let overloads = alike
        .iter()
        .map(|same| [*same; 3])
        .chain(mixed.iter().copied());
    overloads
        .filter(|[left, right, _]| left.overlaps(a) && right.overlaps(b))
        .map(|[.., result]| result)
        .reduce(Type::or)
}
