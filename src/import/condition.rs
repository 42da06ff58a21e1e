//! `successCondition` and `failureCondition`, where they are a bound on a number.

use std::sync::LazyLock;

use regex::Regex;

use crate::api::{OnNoData, ThresholdRange};

/// Serin's bounds are inclusive, so a strict one moves inwards by this part of itself.
const STRICTNESS: f64 = 1e-9;

/// The values that a condition passes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub range: ThresholdRange,
    /// `None` where it does not say.
    pub on_no_data: Option<OnNoData>,
    /// The member of the result that it reads, such as `.data.rate`.
    pub member: String,
    /// It takes the whole result for one number.
    pub is_bare: bool,
}

/// One side of an `&&` or an `||`.
enum Term {
    HasData(bool),
    Compares(Operand, Operator, f64),
}

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Below,
    AtMost,
    Equal,
    Unequal,
    AtLeast,
    Above,
}

struct Operand {
    member: String,
    is_bare: bool,
    /// What `default` puts in place of a missing value.
    default: Option<f64>,
}

const OPERATORS: [(&str, Operator); 6] = [
    ("<=", Operator::AtMost),
    (">=", Operator::AtLeast),
    ("==", Operator::Equal),
    ("!=", Operator::Unequal),
    ("<", Operator::Below),
    (">", Operator::Above),
];

impl Condition {
    /// `None` for any other kind of expression.
    pub fn parse(text: &str, is_failure: bool) -> Option<Self> {
        let text = text
            .replace(" or ", "||")
            .replace(" and ", "&&")
            .replace(char::is_whitespace, "");
        let text = unwrapped(&text);
        // Serin fails a check if any series is out of bounds, and not only if all are.
        (!is_failure || !text.contains("all(")).then_some(())?;
        // A failure is the negation of a success, with "and" and "or" exchanged.
        let (either, both) = if is_failure {
            ("&&", "||")
        } else {
            ("||", "&&")
        };
        let term = |text| {
            Term::parse(unwrapped(text)).map(|term| if is_failure { term.negated() } else { term })
        };
        let mut condition = Self::default();
        let mut bounded = None;
        let alternatives = if is_failure && split(text, "||").len() > 1 {
            vec![text]
        } else {
            split(text, either)
        };
        for alternative in alternatives {
            let terms: Vec<_> = split(unwrapped(alternative), both)
                .into_iter()
                .map(term)
                .collect::<Option<_>>()?;
            match terms[..] {
                [Term::HasData(false)] => condition.on_no_data = Some(OnNoData::Pass),
                _ if bounded.is_none() => bounded = Some(terms),
                _ => return None,
            }
        }
        for term in bounded? {
            match term {
                Term::HasData(true) => {
                    condition.on_no_data = condition.on_no_data.or(Some(OnNoData::Fail))
                }
                Term::HasData(false) => return None,
                Term::Compares(operand, operator, number) => {
                    condition.bound(operand, operator, number)?
                }
            }
        }
        (condition.range != ThresholdRange::default()).then_some(condition)
    }

    fn bound(&mut self, operand: Operand, operator: Operator, number: f64) -> Option<()> {
        let is_first = self.range == ThresholdRange::default();
        let inwards = |direction: f64| {
            format!(
                "{:.11e}",
                number + direction * STRICTNESS * number.abs().max(1.0)
            )
            .parse()
            .ok()
        };
        let (min, max) = match operator {
            Operator::Below => (None, inwards(-1.0)),
            Operator::AtMost => (None, Some(number)),
            Operator::Equal => (Some(number), Some(number)),
            Operator::AtLeast => (Some(number), None),
            Operator::Above => (inwards(1.0), None),
            Operator::Unequal => return None,
        };
        (is_first || self.member == operand.member).then_some(())?;
        self.narrow(&ThresholdRange { min, max });
        (self.member, self.is_bare) = (operand.member, operand.is_bare);
        if let Some(value) = operand.default {
            let passes = self.range.min.is_none_or(|min| value >= min)
                && self.range.max.is_none_or(|max| value <= max);
            self.on_no_data = Some(if passes {
                OnNoData::Pass
            } else {
                OnNoData::Fail
            });
        }
        Some(())
    }

    /// Passes only what `other` passes too.
    pub fn narrow(&mut self, other: &ThresholdRange) {
        let ThresholdRange { min, max } = &mut self.range;
        *min = min.iter().chain(&other.min).copied().reduce(f64::max);
        *max = max.iter().chain(&other.max).copied().reduce(f64::min);
    }
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        if let Some(negated) = text.strip_prefix('!') {
            return Self::unnegated(unwrapped(negated)).map(Self::negated);
        }
        Self::unnegated(text)
    }

    fn unnegated(text: &str) -> Option<Self> {
        if let Some(inner) = call(text, "isNaN").or(call(text, "isNil")) {
            return Operand::parse(inner).map(|_| Self::HasData(false));
        }
        if let Some(each) = call(text, "all").and_then(|inner| inner.strip_prefix("result,")) {
            return Self::comparison(&each.trim_matches(['{', '}']).replace('#', "result[0]"));
        }
        match text {
            "len(result)==0" | "len(result)<1" | "result==nil" => Some(Self::HasData(false)),
            "len(result)>0" | "len(result)!=0" | "len(result)>=1" | "result!=nil" => {
                Some(Self::HasData(true))
            }
            _ => Self::comparison(text),
        }
    }

    fn comparison(text: &str) -> Option<Self> {
        let split = |(sign, operator): &(&str, Operator)| Some((text.split_once(sign)?, *operator));
        let ((left, right), operator) = OPERATORS.iter().find_map(split)?;
        Some(match number(right) {
            Some(number) => Self::Compares(Operand::parse(left)?, operator, number),
            None => Self::Compares(Operand::parse(right)?, operator.mirrored(), number(left)?),
        })
    }

    fn negated(self) -> Self {
        use Operator::{Above, AtLeast, AtMost, Below, Equal, Unequal};
        match self {
            Self::HasData(has) => Self::HasData(!has),
            Self::Compares(operand, operator, number) => {
                let opposite = match operator {
                    Below => AtLeast,
                    AtMost => Above,
                    Equal => Unequal,
                    Unequal => Equal,
                    AtLeast => Below,
                    Above => AtMost,
                };
                Self::Compares(operand, opposite, number)
            }
        }
    }
}

impl Operator {
    /// For the operands in the other order.
    fn mirrored(self) -> Self {
        match self {
            Self::Below => Self::Above,
            Self::AtMost => Self::AtLeast,
            Self::AtLeast => Self::AtMost,
            Self::Above => Self::Below,
            Self::Equal | Self::Unequal => self,
        }
    }
}

impl Operand {
    fn parse(text: &str) -> Option<Self> {
        static RESULT: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r"^result(\[0\])?((?:\.\w+)*)$").ok());
        let text = converted(text);
        let defaulted = call(text, "default").and_then(|inner| inner.rsplit_once(','));
        let default = defaulted.map_or(Some(None), |(_, default)| number(default).map(Some))?;
        let parts = RESULT
            .as_ref()?
            .captures(defaulted.map_or(text, |(value, _)| converted(value)))?;
        Some(Self {
            member: parts[2].into(),
            is_bare: parts.get(1).is_none(),
            default,
        })
    }
}

fn number(text: &str) -> Option<f64> {
    let inner = converted(text);
    // Only a conversion makes a number of a text.
    let digits = if inner == text {
        inner
    } else {
        inner.trim_matches(['"', '\''])
    };
    digits
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

fn converted(text: &str) -> &str {
    ["asFloat", "asInt", "float", "int"]
        .iter()
        .find_map(|name| call(text, name))
        .unwrap_or(text)
}

/// The arguments, if all of the text is a call of this function.
fn call<'a>(text: &'a str, function: &str) -> Option<&'a str> {
    let inner = text
        .strip_prefix(function)?
        .strip_prefix('(')?
        .strip_suffix(')')?;
    depths(inner).all(|(_, depth)| depth >= 0).then_some(inner)
}

fn unwrapped(text: &str) -> &str {
    call(text, "").unwrap_or(text)
}

/// The depth of parentheses after each character.
fn depths(text: &str) -> impl Iterator<Item = (usize, i64)> {
    text.char_indices().scan(0, |depth, (at, c)| {
        *depth += i64::from(c == '(') - i64::from(c == ')');
        Some((at, *depth))
    })
}

/// At each `operator` that is in no parentheses.
fn split<'a>(text: &'a str, operator: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in
        depths(text).filter(|(at, depth)| *depth == 0 && text[*at..].starts_with(operator))
    {
        parts.extend(text.get(start..at));
        start = at + operator.len();
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_read_in_each_of_its_spellings() {
        use OnNoData::{Fail, Pass};
        for (text, is_failure, min, max, on_no_data) in [
            ("result[0] >= 0.95", false, Some(0.95), None, None),
            ("result[0] < 0.95", true, Some(0.95), None, None),
            ("result < 1", false, None, Some(0.999_999_999), None),
            (
                "0.9 < asFloat(result)",
                false,
                Some(0.900_000_001),
                None,
                None,
            ),
            (
                "result[0] <= asFloat('300')",
                false,
                None,
                Some(300.0),
                None,
            ),
            (
                "len(result) == 0 || isNaN(result[0]) || result[0] <= 5",
                false,
                None,
                Some(5.0),
                Some(Pass),
            ),
            (
                "len(result) > 0 && result[0] == 0",
                false,
                Some(0.0),
                Some(0.0),
                Some(Fail),
            ),
            (
                "len(result) > 0 && result[0] > 2",
                true,
                None,
                Some(2.0),
                Some(Pass),
            ),
            (
                "len(result) == 0 || result[0] > 0",
                true,
                None,
                Some(0.0),
                Some(Fail),
            ),
            (
                "result[0] < 1 or result[0] > 9",
                true,
                Some(1.0),
                Some(9.0),
                None,
            ),
            (
                "(result >= 1) && (result <= 9)",
                false,
                Some(1.0),
                Some(9.0),
                None,
            ),
            (
                "default(result, 0) <= 0.1",
                false,
                None,
                Some(0.1),
                Some(Pass),
            ),
            (
                "default(result, 0) >= 0.9",
                false,
                Some(0.9),
                None,
                Some(Fail),
            ),
            ("all(result, {# <= 3})", false, None, Some(3.0), None),
            (
                "!isNaN(result[0]) && result[0] >= 1",
                false,
                Some(1.0),
                None,
                Some(Fail),
            ),
        ] {
            let read = Condition::parse(text, is_failure).expect(text);
            assert_eq!(
                (read.range, read.on_no_data),
                (ThresholdRange { min, max }, on_no_data),
                "{text}"
            );
        }
    }

    #[test]
    fn nothing_else_passes_for_a_bound() {
        for (text, is_failure) in [
            ("result == 'ok'", false),
            ("result == \"200\"", false),
            ("result.ok == true", false),
            ("result[0] < 1 || result[0] > 9", false),
            ("result[0] > 1 && result[0] < 9", true),
            ("result[0] != 0", false),
            ("result[1] > 0", false),
            ("result[0] * 2 > 1", false),
            ("result.a > 1 && result.b > 1", false),
            ("len(result) > 0", false),
            ("all(result, {# > 3})", true),
            ("", false),
        ] {
            assert_eq!(Condition::parse(text, is_failure), None, "{text}");
        }
    }
}
