//! The cookies of session affinity.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::CanaryStatus;
use crate::digest;
use crate::plan::Plan;
use crate::query::promql::literal;

/// The values that a Canary has issued. Their names are the plan's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cookies {
    /// Set while the canary has a weight.
    pub canary: Option<Token>,
    /// The canary's last one, which clients may still hold.
    pub previous: Option<Token>,
    /// The value of the primary's cookie.
    pub primary: Option<Token>,
}

/// A cookie's value. Displays as ten letters.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token(Letters);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Letters {
    /// Four bits each.
    Derived(u64),
    /// Flagger's, which clients hold.
    Inherited([char; Token::LETTERS]),
}

/// Displays as `name=value`.
#[derive(Clone, Copy)]
pub struct Cookie<'a> {
    name: &'a str,
    token: Token,
    attributes: &'a str,
    max_age: i64,
}

impl Cookies {
    /// Those in a status that Flagger wrote.
    pub fn of_flagger(status: &CanaryStatus) -> Self {
        let token = |cookie: &Option<String>| {
            let (_, value) = cookie.as_ref()?.split_once('=')?;
            let is_plain = value.chars().all(|c| c.is_ascii_alphabetic());
            let letters = value.chars().collect::<Vec<_>>().try_into().ok()?;
            is_plain.then_some(Token(Letters::Inherited(letters)))
        };
        Self {
            canary: token(&status.session_affinity_cookie),
            previous: token(&status.previous_session_affinity_cookie),
            primary: token(&status.primary_session_affinity_cookie),
        }
    }

    /// The cookie that pins clients to the canary, if there is one.
    pub fn of_canary(self, plan: &Plan) -> Option<Cookie<'_>> {
        let affinity = plan.strategy.affinity.as_ref()?;
        Some(Cookie {
            name: &affinity.canary_name,
            token: self.canary?,
            attributes: &affinity.attributes,
            max_age: affinity.max_age.into(),
        })
    }

    /// The one that the spec names. It lasts one interval, so that each step draws the primary's
    /// clients again.
    pub(crate) fn of_primary(self, plan: &Plan) -> Option<Cookie<'_>> {
        let affinity = plan
            .strategy
            .affinity
            .as_ref()
            .filter(|it| it.is_primary_named)?;
        Some(Cookie {
            name: &affinity.primary_name,
            token: self.primary?,
            attributes: &affinity.attributes,
            max_age: plan.interval.as_secs().try_into().ok()?,
        })
    }

    /// That, or else one with a value for each weight. A client is then drawn once in a step, however
    /// long the step is held.
    pub(super) fn of_primary_at(self, plan: &Plan, weight: u8) -> Option<Cookie<'_>> {
        self.of_primary(plan).or_else(|| {
            Some(Cookie {
                name: &plan.strategy.affinity.as_ref()?.primary_name,
                token: Token::derived_from(&json!([self.primary?, self.canary?, weight])),
                ..self.of_canary(plan)?
            })
        })
    }

    /// With the attributes that it was set with: a client deletes only such a cookie.
    pub(crate) fn expired(self, plan: &Plan) -> Option<Cookie<'_>> {
        let canary = self.previous;
        let cookie = Self { canary, ..self }.of_canary(plan)?;
        Some(Cookie {
            max_age: -1,
            ..cookie
        })
    }
}

impl Token {
    const LETTERS: usize = 10;

    /// A value has to differ from earlier ones, not to be secret.
    pub(crate) fn derived_from(seed: &Value) -> Self {
        let digits = digest::of_json(seed);
        let digits = digits.chars().filter_map(|digit| digit.to_digit(16));
        let digits = digits.take(Self::LETTERS).map(u64::from);
        let number = digits.fold(0, |number, digit| number << 4 | digit);
        Self(Letters::Derived(number))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = |place: usize| match self.0 {
            Letters::Derived(number) => char::from(b'a' + (number >> (4 * place) & 0xf) as u8),
            Letters::Inherited(letters) => letters[place],
        };
        f.write_str(&(0..Self::LETTERS).map(letter).collect::<String>())
    }
}

impl Cookie<'_> {
    /// The value of a `Set-Cookie` header.
    pub fn header(self) -> String {
        format!("{self}; Max-Age={}{}", self.max_age, self.attributes)
    }

    /// Matches a `Cookie` header that has this one.
    pub fn pattern(self) -> String {
        format!(".*{}.*{}.*", literal(self.name), self.token)
    }
}

impl fmt::Display for Cookie<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.token)
    }
}
