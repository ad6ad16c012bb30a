//! Finding the `(( … ))` placeholders in a string of a template.

/// What opens a placeholder. After a backslash it is plain text.
pub(super) const OPEN: &str = "((";
const CLOSE: &str = "))";

/// A run of plain text, or one placeholder's expression.
#[derive(Debug, PartialEq)]
pub(super) enum Piece<Expression> {
    Text(String),
    Placeholder(Expression),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum PlaceholderError {
    #[error(r"a `((` has no matching `))`; write `\((` for plain text")]
    Unclosed,
    #[error(r"a `(( ))` holds no expression; write `\((` for plain text")]
    Empty,
}

/// Whether the text has a `((` that is not escaped.
pub(super) fn has_placeholder(text: &str) -> bool {
    text.split(r"\((").any(|part| part.contains(OPEN))
}

/// Cuts a string into its text and the expressions of its placeholders.
pub(super) fn split(text: &str) -> Result<Vec<Piece<&str>>, PlaceholderError> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(OPEN) {
        if let Some(plain) = before.strip_suffix('\\') {
            pieces.push(Piece::Text(format!("{plain}{OPEN}")));
            rest = after;
            continue;
        }
        if !before.is_empty() {
            pieces.push(Piece::Text(before.to_owned()));
        }
        let (expression, tail) = after.split_at(expression_length(after));
        rest = tail.strip_prefix(CLOSE).ok_or(PlaceholderError::Unclosed)?;
        match expression.trim() {
            "" => return Err(PlaceholderError::Empty),
            expression => pieces.push(Piece::Placeholder(expression)),
        }
    }
    if !rest.is_empty() {
        pieces.push(Piece::Text(rest.to_owned()));
    }
    Ok(pieces)
}

/// Measures the expression that `text` starts with. It runs up to the first `)` that it did not
/// open itself, outside any string literal.
fn expression_length(text: &str) -> usize {
    let mut open_brackets = 0_usize;
    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        match character {
            '"' | '\'' => skip_string(character, &mut characters),
            '(' => open_brackets += 1,
            ')' if open_brackets == 0 => return offset,
            ')' => open_brackets -= 1,
            _ => {}
        }
    }
    text.len()
}

/// Advances past the end of a string literal that `quote` opened.
fn skip_string(quote: char, characters: &mut std::str::CharIndices<'_>) {
    while let Some((_, character)) = characters.next() {
        if character == quote {
            return;
        }
        if character == '\\' {
            characters.next();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Piece::{Placeholder, Text};
    use super::*;

    #[test]
    fn brackets_and_strings_inside_do_not_close_a_placeholder() {
        assert_eq!(split("((f(g(x))))"), Ok(vec![Placeholder("f(g(x))")]));
        assert_eq!(
            split(r#"é(( '))\'' + "(" ))((b))!"#),
            Ok(vec![
                Text("é".into()),
                Placeholder(r#"'))\'' + "(""#),
                Placeholder("b"),
                Text("!".into())
            ])
        );
    }

    #[test]
    fn an_escaped_opening_is_text() {
        assert_eq!(
            split(r"$\((1+2))"),
            Ok(vec![Text("$((".into()), Text("1+2))".into())])
        );
        assert!(!has_placeholder(r"\(( a ))") && has_placeholder(r"\(( (( a ))"));
    }

    #[test]
    fn a_placeholder_must_be_closed_and_filled() {
        for text in ["(( a", "(( a )", "(( a ) ))", "(( ')) ", r"(( '\"] {
            assert_eq!(split(text), Err(PlaceholderError::Unclosed), "{text}");
        }
        assert_eq!(split("((  ))"), Err(PlaceholderError::Empty));
    }
}
