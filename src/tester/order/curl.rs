//! The command line of `curl` for one request, and of a `grep` that reads its output.

use clap::Parser;
use clap::error::ContextKind;
use regex::{Regex, RegexBuilder};

use super::{Obstacle, Target, seconds};
use crate::text::excerpt;

const STATUS_MARK: &str = "%{http_code}";
const MAX_REGEX_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub struct Curl {
    pub target: Target,
    /// A status from 400 up is a failure.
    pub fails: bool,
    pub retries: u8,
    pub prints_head: bool,
    pub prints_body: bool,
    pub write_out: String,
    /// If set, it alone decides, as the last command of a pipeline does.
    pub grep: Option<Regex>,
}

#[derive(Parser)]
#[command(disable_help_flag = true, args_override_self = true)]
struct CurlFlags {
    url: String,
    #[arg(short, long, short_aliases = ['S', 'v'], aliases = ["show-error", "verbose", "no-progress-meter"])]
    silent: bool,
    #[arg(short, long, alias = "fail-with-body")]
    fail: bool,
    #[arg(short = 'L', long)]
    location: bool,
    #[arg(short = 'k', long)]
    insecure: bool,
    #[arg(short, long)]
    include: bool,
    #[arg(short = 'I', long)]
    head: bool,
    #[arg(short = 'X', long)]
    request: Option<String>,
    #[arg(short = 'H', long)]
    header: Vec<String>,
    #[arg(short, long, alias = "data-binary", allow_hyphen_values = true)]
    data: Vec<String>,
    #[arg(long, allow_hyphen_values = true)]
    data_raw: Option<String>,
    #[arg(long, allow_hyphen_values = true, conflicts_with_all = ["data", "data_raw"])]
    json: Option<String>,
    /// What curl prints is the same with it and without.
    #[arg(long)]
    compressed: bool,
    #[arg(long)]
    connect_timeout: Option<String>,
    #[arg(long, default_value_t = 0)]
    retry: u8,
    #[arg(short, long)]
    user: Option<String>,
    #[arg(short = 'A', long)]
    user_agent: Option<String>,
    #[arg(short, long)]
    max_time: Option<String>,
    #[arg(short, long, value_parser = ["/dev/null"])]
    output: Option<String>,
    #[arg(short, long, default_value = "")]
    write_out: String,
}

#[derive(Parser)]
#[command(disable_help_flag = true, args_override_self = true)]
struct GrepFlags {
    pattern: String,
    #[arg(short, long, short_alias = 'o')]
    quiet: bool,
    #[arg(short, long)]
    ignore_case: bool,
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    #[arg(short = 'E', long)]
    extended_regexp: bool,
}

fn flags<T: Parser>(program: &str, words: &[String]) -> Result<T, Obstacle> {
    T::try_parse_from(words).map_err(|error| {
        let word = error
            .get(ContextKind::InvalidArg)
            .map(ToString::to_string)
            .unwrap_or_default();
        match error.kind() {
            clap::error::ErrorKind::MissingRequiredArgument => {
                Obstacle::Invalid(format!("{program} lacks its {word}"))
            }
            _ => Obstacle::Needs(format!("{program} with {}", excerpt(&word, 40))),
        }
    })
}

impl Curl {
    pub(super) fn parse(curl: &[String], grep: Option<&Vec<String>>) -> Result<Self, Obstacle> {
        let flags: CurlFlags = flags("curl", curl)?;
        if flags
            .data
            .iter()
            .chain(&flags.json)
            .any(|data| data.starts_with('@'))
            || flags
                .write_out
                .replace(STATUS_MARK, "")
                .contains(['%', '@'])
        {
            return Err(Obstacle::Needs(format!(
                "curl with a file, or with more than {STATUS_MARK} in -w"
            )));
        }
        let scheme = if flags.url.contains("://") {
            ""
        } else {
            "http://"
        };
        let mut target = Target {
            follows_redirects: flags.location,
            verifies_tls: !flags.insecure,
            timeout: seconds("--max-time", flags.max_time.as_deref().unwrap_or("0"))?,
            connect_timeout: (flags.connect_timeout.as_deref())
                .map(|text| seconds("--connect-timeout", text))
                .transpose()?,
            ..Target::get(&format!("{scheme}{}", flags.url))?
        };
        let data: Vec<_> = flags.data.into_iter().chain(flags.data_raw).collect();
        if !data.is_empty() {
            target.body = Some(data.join("&").into());
            target.set_method("POST")?;
            target.set_header("content-type", "application/x-www-form-urlencoded")?;
        }
        if let Some(json) = flags.json {
            target.body = Some(json.into());
            target.set_method("POST")?;
            target.set_header("content-type", "application/json")?;
            target.set_header("accept", "application/json")?;
        }
        if let Some(method) = flags.request.as_deref().or(flags.head.then_some("HEAD")) {
            target.set_method(method)?;
        }
        if let Some(agent) = &flags.user_agent {
            target.set_header("user-agent", agent)?;
        }
        if let Some(pair) = &flags.user {
            target.log_in_as(pair);
        }
        for line in &flags.header {
            target.set_header_line(line)?;
        }
        Ok(Self {
            target,
            fails: flags.fail,
            retries: flags.retry,
            prints_head: (flags.include || flags.head) && flags.output.is_none(),
            prints_body: flags.output.is_none(),
            write_out: flags.write_out.replace("\\n", "\n"),
            grep: grep.map(|words| pattern(words)).transpose()?,
        })
    }

    pub fn written_out(&self, status: u16) -> String {
        self.write_out.replace(STATUS_MARK, &format!("{status:03}"))
    }
}

fn pattern(grep: &[String]) -> Result<Regex, Obstacle> {
    let flags: GrepFlags = flags("grep", grep)?;
    let too_involved = || Obstacle::Needs("this pattern of grep".into());
    let pattern = match flags.pattern {
        text if flags.fixed_strings => regex::escape(&text),
        // grep's dialects give a backslash other meanings.
        text if text.replace("\\.", "").contains('\\') => return Err(too_involved()),
        text if flags.extended_regexp => text,
        text => text
            .chars()
            .map(|c| {
                if "+?(){}|".contains(c) {
                    format!("\\{c}")
                } else {
                    c.into()
                }
            })
            .collect(),
    };
    let regex = RegexBuilder::new(&pattern)
        .case_insensitive(flags.ignore_case)
        .size_limit(MAX_REGEX_BYTES)
        .build();
    regex.map_err(|_| too_involved())
}
