//! Query templates: Go's `text/template`, with Flagger's variables as functions.
//!
//! The author of a template is not trusted. The engine limits loops and output; the checks here
//! cover what it leaves open: parser recursion, copies of values, `printf` padding and escapes.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use gtmpl_ng::{ExecError, Func, FuncError, Limits, ParseError, Template, Value, funcs};

use crate::text::excerpt;

/// Bounds the template, the query, and every value in between.
const MAX_BYTES: usize = 16 * 1024;
const MAX_ITERATIONS: usize = 1000;
const MAX_VARIABLES: usize = 100;
const MAX_PRINTF_VERBS: usize = 100;
const MAX_RENDER_TIME: Duration = Duration::from_secs(2);

/// Each of these can cost a level of parser recursion or a copy of a value. They are counted
/// outside actions too, which needs no second lexer that could disagree with the engine's.
const COSTLY_MARKS: [&str; 5] = ["(", "$", ".", "else", "variables"];
const MAX_COSTLY_MARKS: usize = 1000;
/// Holds `MAX_COSTLY_MARKS` levels in a debug build. Pages that are not touched cost nothing.
const STACK_BYTES: usize = 64 * 1024 * 1024;

/// What a query's template can use. Each field is what the function of the same name gives.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    pub name: String,
    pub namespace: String,
    pub target: String,
    pub service: String,
    pub ingress: String,
    pub route: String,
    /// A duration such as `1m30s`.
    pub interval: String,
    pub variables: BTreeMap<String, String>,
    /// The primary's workload, if the query is asked of that side. It decides `side` and `workload`.
    pub primary: Option<String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the template is longer than {MAX_BYTES} bytes; move part of it to a recording rule")]
    TooLong,
    #[error(
        "the template has more than {MAX_COSTLY_MARKS} of `(`, `$`, `.`, `else` and `variables`; \
         move part of it to a recording rule"
    )]
    TooComplex,
    #[error("the `template` and `block` actions are not supported; write their text in place")]
    Nested,
    #[error("`\\x` and `\\u` escapes are not supported; write the character itself")]
    Escape,
    #[error("the template is not valid: {0}; correct the query or its templateVariables")]
    Invalid(String),
    #[error("it is the same for both sides; write it with `side` or `workload`")]
    SameForBoth,
    #[error("the template engine failed: {0}")]
    Engine(String),
}

pub fn render(template: &str, context: &Context) -> Result<String, Error> {
    if template.len() > MAX_BYTES {
        return Err(Error::TooLong);
    }
    if !template.contains("{{") {
        return Ok(template.to_owned());
    }
    check_cost(template)?;
    // A thread of its own gives the engine a known stack, and a `CONTEXT` nobody else sees.
    thread::scope(|scope| {
        thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, || execute(template, context))
            .map_err(|error| Error::Engine(error.to_string()))?
            .join()
            .map_err(|_| Error::Engine("it panicked".into()))?
    })
}

/// The same for a `context` of the primary, unless the query is the one that the canary is asked.
pub(crate) fn render_for_primary(template: &str, context: &Context) -> Result<String, Error> {
    let query = render(template, context)?;
    let of_canary = render(
        template,
        &Context {
            primary: None,
            ..context.clone()
        },
    );
    (of_canary.as_ref() != Ok(&query))
        .then_some(query)
        .ok_or(Error::SameForBoth)
}

fn check_cost(template: &str) -> Result<(), Error> {
    let marks = COSTLY_MARKS.iter().flat_map(|mark| template.matches(mark));
    if marks.count() > MAX_COSTLY_MARKS {
        return Err(Error::TooComplex);
    }
    // Recursion would multiply every other cost.
    let calls_a_template = template.split("{{").skip(1).any(|action| {
        let action = action.trim_start_matches('-').trim_start();
        action.starts_with("template") || action.starts_with("block")
    });
    if calls_a_template {
        return Err(Error::Nested);
    }
    // The engine's parser never returns from one that is cut short, such as "\u12".
    let escapes = template.replace(r"\\", "");
    if escapes.contains(r"\x") || escapes.contains(r"\u") {
        return Err(Error::Escape);
    }
    Ok(())
}

thread_local! {
    /// The engine takes plain function pointers, which cannot capture.
    static CONTEXT: RefCell<Context> = RefCell::default();
}

const KNOWN_FUNCTIONS: &str = "the functions are name, namespace, target, service, ingress, route, side, workload, interval and variables.NAME";

const FUNCTIONS: [(&str, Func); 12] = [
    ("name", |args| text(args, |c| &c.name)),
    ("namespace", |args| text(args, |c| &c.namespace)),
    ("target", |args| text(args, |c| &c.target)),
    ("service", |args| text(args, |c| &c.service)),
    ("ingress", |args| text(args, |c| &c.ingress)),
    ("route", |args| text(args, |c| &c.route)),
    ("interval", |args| text(args, |c| &c.interval)),
    ("side", |args| {
        text(args, |c| c.primary.as_ref().map_or("canary", |_| "primary"))
    }),
    ("workload", |args| {
        text(args, |c| c.primary.as_ref().unwrap_or(&c.target))
    }),
    ("variables", variables),
    ("index", index),
    ("printf", printf),
];

fn execute(source: &str, context: &Context) -> Result<String, Error> {
    CONTEXT.set(context.clone());
    let mut template = Template::with_limits(
        Limits::default()
            .with_iterations(MAX_ITERATIONS)
            .with_total_iterations(MAX_ITERATIONS)
            .with_output_bytes(MAX_BYTES)
            .with_function_output(MAX_BYTES)
            .with_deadline(MAX_RENDER_TIME),
    );
    template.add_funcs(&FUNCTIONS);
    template.parse(source).map_err(|error| match error {
        // The engine has no type for this case.
        ParseError::WithContext(at, problem) if problem.contains("not defined") => {
            Error::Invalid(format!(
                "line {}: {} ({KNOWN_FUNCTIONS})",
                at.line,
                excerpt(&problem, 100)
            ))
        }
        ParseError::WithContext(at, problem) => invalid(format!("line {}: {problem}", at.line)),
        other => invalid(other.to_string()),
    })?;
    let no_dot = gtmpl_ng::Context::empty();
    template.render(&no_dot).map_err(|error| match error {
        ExecError::Structured(e) => invalid(format!("line {}: {}", e.context.line, e.message)),
        other => invalid(other.to_string()),
    })
}

fn invalid(problem: String) -> Error {
    Error::Invalid(excerpt(&problem, 200))
}

fn refuse<T>(problem: impl Into<String>) -> Result<T, FuncError> {
    Err(FuncError::Generic(problem.into()))
}

fn no_arguments(args: &[Value]) -> Result<(), FuncError> {
    match args {
        [] => Ok(()),
        _ => refuse("this function takes no arguments"),
    }
}

fn text(args: &[Value], field: fn(&Context) -> &str) -> Result<Value, FuncError> {
    no_arguments(args)?;
    Ok(CONTEXT.with_borrow(|context| Value::from(field(context))))
}

/// An `Object`, so that `variables.missing` is an error; a `Map` would print `<no value>`.
fn variables(args: &[Value]) -> Result<Value, FuncError> {
    no_arguments(args)?;
    CONTEXT.with_borrow(|Context { variables, .. }| {
        if variables.len() > MAX_VARIABLES {
            return refuse(format!("use at most {MAX_VARIABLES} templateVariables"));
        }
        let entry = |(key, value): (&String, &String)| (key.clone(), Value::String(value.clone()));
        Ok(Value::Object(variables.iter().map(entry).collect()))
    })
}

/// As in Go, `index` gives an empty string for a missing variable.
fn index(args: &[Value]) -> Result<Value, FuncError> {
    match args {
        [Value::Object(map), Value::String(key)] if !map.contains_key(key) => Ok(Value::from("")),
        _ => funcs::index(args),
    }
}

/// The engine measures a result only after building it, and each verb can pad to a megabyte.
fn printf(args: &[Value]) -> Result<Value, FuncError> {
    if let Some(Value::String(format)) = args.first() {
        let format = format.replace("%%", "");
        let verbs = || format.split('%').skip(1);
        if verbs().count() > MAX_PRINTF_VERBS || verbs().any(pads_widely) {
            return refuse(format!(
                "printf takes at most {MAX_PRINTF_VERBS} verbs, with written widths below 100"
            ));
        }
    }
    funcs::printf(args)
}

fn pads_widely(verb: &str) -> bool {
    let is_option = |c: char| c.is_ascii_digit() || "+-# .[]*".contains(c);
    let options = verb.split(|c| !is_option(c)).next().unwrap_or_default();
    let mut numbers = options.split(|c: char| !c.is_ascii_digit());
    options.contains('*') || numbers.any(|number| number.trim_start_matches('0').len() > 2)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn context() -> Context {
        Context {
            name: "release".into(),
            namespace: "prod".into(),
            target: "shop".into(),
            service: "front".into(),
            ingress: "door".into(),
            route: "path".into(),
            interval: "1m30s".into(),
            variables: [("zone", "eu"), ("a-b", "{{ name }}")]
                .map(|(key, value)| (key.into(), value.into()))
                .into(),
            primary: None,
        }
    }

    fn problem(template: &str) -> String {
        render(template, &context()).unwrap_err().to_string()
    }

    #[test]
    fn renders_as_go_does() {
        for (template, query) in [
            ("", ""),
            ("{{/* nothing */}}", ""),
            ("{{ name }} {{ namespace }} {{target}}", "release prod shop"),
            ("{{ service }} {{ ingress }} {{ route }}", "front door path"),
            (
                "up{a=\"{{ target }}\"}[{{ interval }}]",
                "up{a=\"shop\"}[1m30s]",
            ),
            ("{{ variables.zone }}", "eu"),
            (r#"{{ "C:\\users" }}"#, r"C:\users"),
            (r#"{{ index variables "a-b" }}"#, "{{ name }}"),
            (r#"<{{ index variables "absent" }}>"#, "<>"),
            (r#"{{ or (index variables "absent") "5" }}"#, "5"),
            (
                r#"{{ if eq variables.zone "us" }}a{{ else }}b{{ end }}"#,
                "b",
            ),
            (
                "{{ range $k, $v := variables }}{{ $k }},{{ end }}",
                "a-b,zone,",
            ),
            ("a \n{{- with target }} {{ . }} {{ end -}}\n b", "a shop b"),
            (
                r#"{{ target | printf "%s:8080 %% 1000" }}"#,
                "shop:8080 % 1000",
            ),
            (r#"{{ printf "%05.2f" 1.5 }}"#, "01.50"),
        ] {
            assert_eq!(render(template, &context()).as_deref(), Ok(query));
        }
    }

    #[test]
    fn says_what_is_wrong_and_where() {
        for (template, expected) in [
            ("up\n{{ tagret }}", ["line 2", "tagret"]),
            ("\n\n{{ variables.absent }}", ["line 3", "absent"]),
            ("{{ .Target }}", ["line 1", "field"]),
            ("{{ target 1 }}", ["line 1", "no arguments"]),
            ("{{ target", ["line 1", "unclosed"]),
        ] {
            let problem = problem(template);
            assert!(expected.iter().all(|e| problem.contains(e)), "{problem}");
        }
    }

    #[test]
    fn refuses_what_would_exhaust_memory_or_time() {
        for (template, expected) in [
            (&*"x".repeat(MAX_BYTES + 1), "longer than"),
            (&format!("{{{{ {}", "(".repeat(10_000)), "more than 1000 of"),
            (r#"{{- template "" }}"#, "not supported"),
            (r#"{{block "a" 1}}{{end}}"#, "not supported"),
            (r#"{{ "\u12" }}"#, "escapes"),
            (r"{{ `\\\x` }}", "escapes"),
            ("{{ range 1000000000 }}{{ end }}", "iterations"),
            ("{{range 999}}{{range 999}}{{end}}{{end}}", "iterations"),
            (
                "{{ range 999 }}twenty bytes of text{{ end }}",
                "16384 bytes",
            ),
            (
                "{{$s := name}}{{range 99}}{{$s = print $s $s}}{{end}}",
                "larger",
            ),
            (r#"{{ printf "%999999[1]d" 1 }}"#, "widths"),
            (r#"{{ printf "%*d" 999999 1 }}"#, "widths"),
            (
                &format!("{{{{printf {:?} 1}}}}", "%[1]d".repeat(101)),
                "verbs",
            ),
        ] {
            let problem = problem(template);
            assert!(problem.contains(expected), "{expected}: {problem}");
        }
        let mut crowded = context();
        let keys = (0..MAX_VARIABLES).map(|n| (n.to_string(), String::new()));
        crowded.variables.extend(keys);
        let problem = render("{{ variables.zone }}", &crowded).unwrap_err();
        assert!(problem.to_string().contains("at most 100"), "{problem}");
    }

    #[test]
    fn the_deepest_templates_allowed_fit_the_stack() {
        let [open, close] = ["(or ", ")"].map(|mark| mark.repeat(MAX_COSTLY_MARKS));
        let parentheses = format!("{{{{ {open}name{close} }}}}");
        assert_eq!(render(&parentheses, &context()).as_deref(), Ok("release"));

        let branches = "{{else if 0}}".repeat(MAX_COSTLY_MARKS);
        let chain = format!("{{{{if 0}}}}{branches}{{{{end}}}}");
        assert!(problem(&chain).contains("depth"));
        assert!(problem(&"{{if 1}}".repeat(2000)).contains("levels deep"));
    }

    fn action() -> impl Strategy<Value = String> {
        let words = "{{ }} {{- -}} /* */ ( ) | := = , . .a $ $x if else end range with define \
            break nil name variables index slice printf len call js eq not 0 -1 1e999 0x \
            9223372036854775808 'é' '\\ \"é\" \"\\u12\" \"%.9q%[9]c\" \" ` é \u{a0} \n";
        let word = prop::sample::select(words.split(' ').collect::<Vec<_>>());
        prop::collection::vec((word, "[ ]?[ ]?"), 0..6).prop_map(|words| {
            let body: String = words.iter().flat_map(|(word, gap)| [*word, gap]).collect();
            format!("{{{{{body}}}}}")
        })
    }

    proptest! {
        #[test]
        fn no_template_breaks_the_engine(actions in prop::collection::vec(action(), 1..3)) {
            let result = render(&actions.concat(), &context());
            prop_assert!(!matches!(result, Err(Error::Engine(_))), "{result:?}");
        }
    }
}
