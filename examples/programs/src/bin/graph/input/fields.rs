//! The grammar of a line.
//!
//! A CSV reader takes one byte as its delimiter, where edge lists also have runs of blanks.

use winnow::ascii::space0;
use winnow::combinator::{alt, delimited, eof, opt, peek, repeat, terminated};
use winnow::error::EmptyError;
use winnow::token::{one_of, take_till, take_while};
use winnow::{Parser, Result};

/// What lies between the fields of a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    /// One of this character, with any spaces around it.
    Each(char),
    /// Any run of white space.
    Blanks,
}

impl Separator {
    /// What follows the first field of `line`. Other separators are then text, so that `1,234;5`
    /// is no edge from 1 to 234.
    pub fn after_first_field(line: &str) -> Self {
        let bare = take_till(0.., |letter: char| {
            matches!(letter, ',' | ';') || letter.is_whitespace()
        });
        let mut first = (space0, alt((quoted, bare)), space0, opt(one_of([',', ';'])));
        match first.parse_peek(line) {
            Ok((_, (.., Some(separator)))) => Self::Each(separator),
            _ => Self::Blanks,
        }
    }

    /// The fields of `line`, without their quotes and the white space around them.
    pub fn split(self, line: &str) -> impl Iterator<Item = &str> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let (after, (field, is_last)) = match self {
                Self::Each(separator) => cell(separator).parse_peek(rest?),
                Self::Blanks => word.map(|word| (word, false)).parse_peek(rest?),
            }
            .ok()?;
            rest = (!is_last).then_some(after);
            Some(field.trim())
        })
    }
}

/// A field and whether it ends the line.
fn cell<'a>(separator: char) -> impl Parser<&'a str, (&'a str, bool), EmptyError> {
    let padding = || take_while(0.., ' ');
    let end = peek(alt((separator.void(), eof.void())));
    let field = alt((
        delimited(padding(), quoted, (padding(), end)),
        take_till(0.., separator),
    ));
    (field, opt(separator).map(|found| found.is_none()))
}

fn word<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    take_while(0.., char::is_whitespace).parse_next(input)?;
    let end = peek(alt((one_of(char::is_whitespace).void(), eof.void())));
    alt((terminated(quoted, end), take_till(1.., char::is_whitespace))).parse_next(input)
}

/// Text in double quotes, in which two stand for one.
fn quoted<'a>(input: &mut &'a str) -> Result<&'a str, EmptyError> {
    let inside = repeat::<_, _, (), _, _>(0.., alt((take_till(1.., '"'), "\"\"")));
    delimited('"', inside.take(), '"').parse_next(input)
}
