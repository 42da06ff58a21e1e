//! `serin wait`: have the controller read the target afresh, then follow that revision to its end.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde::Serialize;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::connection::canary_name;
use super::look::Scope;
use super::output::{self, Output};
use super::settings::limit;
use super::{Connection, Exit, complain};
use crate::api::{Phase, REFRESH_ANNOTATION, Reason};
use crate::remote::{Error, Remote};
use crate::time::{Timestamp, human};
use crate::view::stored::StoredCanary;
use crate::view::verdict::{Awaited, AwaitedImages, Fate, Verdict};
use crate::view::{self, Silence};

pub const EXIT_CODES: &str =
    "Exit codes: 0 promoted, 1 error, 2 wrong usage, 3 failed, 4 superseded, 5 timed out.";

/// With a controller that is silent, or a cluster that cannot be reached.
const PATIENCE: Duration = Duration::from_secs(300);
/// For a GitOps tool to apply an image, unless `--timeout` is given.
const IMAGE_PATIENCE: Duration = Duration::from_mins(30);
/// Each takes a watch of its own.
const MAX_CANARIES: usize = 500;
const TICK: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Wait {
    /// The Canaries
    #[arg(value_name = "NAME", value_parser = canary_name, required_unless_present = "selector", conflicts_with_all = ["selector", "all_namespaces"])]
    names: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Give up after this long; the rollout goes on [default: follow the rollout's own deadlines]
    #[arg(long, value_name = "DURATION", value_parser = limit)]
    timeout: Option<Duration>,
    /// Wait for the release that has this image, even if it is not applied yet. Repeat it for several
    #[arg(long = "image", value_name = "IMAGE", value_parser = image)]
    images: Vec<String>,
    /// Also wait for the end of the watch that analysis.afterPromotion asks for
    #[arg(long)]
    watched: bool,
    #[command(flatten)]
    output: Output,
}

fn image(text: &str) -> Result<String, &'static str> {
    let is_plain = text.chars().all(|c| c.is_ascii_graphic());
    // An unset variable in a pipeline leaves one of these ends.
    if is_plain && (1..=250).contains(&text.len()) && !text.ends_with([':', '@', '/']) {
        Ok(text.into())
    } else {
        Err("write it as the pod template does, such as registry.example.com/shop:1.2")
    }
}

impl Wait {
    pub async fn run(self, connection: &Connection) -> anyhow::Result<Exit> {
        if let [name] = &self.names[..] {
            let (canary, verdict) = self.follow(connection.canary(name).await?).await?;
            self.output.show(&verdict, |style| {
                view::verdict(&canary.title(), &verdict, style)
            })?;
            return Ok(exit(verdict.outcome));
        }
        let waits = self
            .chosen(connection)
            .await?
            .into_iter()
            .map(|remote| self.follow(remote));
        let mut waits = FuturesUnordered::from_iter(waits);
        let (mut items, mut exits) = (Vec::new(), Vec::new());
        while let Some(waited) = waits.next().await {
            let Ok((canary, verdict)) = waited.inspect_err(|error| complain(&format!("{error:#}")))
            else {
                exits.push(Exit::Error);
                continue;
            };
            if self.output.is_text() {
                output::print(&view::verdict(&canary.title(), &verdict, output::style()))?;
            }
            exits.push(exit(verdict.outcome));
            items.push(Named {
                namespace: canary.namespace,
                name: canary.name,
                verdict,
            });
        }
        items.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        self.output
            .show(&json!({ "items": items }), |_| String::new())?;
        let mut gravest_first =
            [Exit::Refused, Exit::Error, Exit::TimedOut, Exit::Superseded].into_iter();
        Ok(gravest_first
            .find(|exit| exits.contains(exit))
            .unwrap_or(Exit::Success))
    }

    /// All must exist, so that a misspelt name or selector fails at once.
    async fn chosen(&self, connection: &Connection) -> anyhow::Result<Vec<Remote>> {
        let client = connection.client().await?;
        let canaries = self.scope.canaries(&client);
        let mut found = Vec::new();
        for name in BTreeSet::from_iter(&self.names) {
            found.push(canaries.get(name).await?);
        }
        if let Some(labels) = &self.scope.selector {
            found = canaries.list(Some(labels)).await?;
        }
        ensure!(
            !found.is_empty(),
            "no Canary has these labels; check --selector and --namespace"
        );
        ensure!(
            found.len() <= MAX_CANARIES,
            "that is {} Canaries; wait for at most {MAX_CANARIES} at once",
            found.len()
        );
        let remote = |canary: &DynamicObject| {
            Remote::new(
                client.clone(),
                &canary.namespace().unwrap_or_default(),
                &canary.name_any(),
            )
        };
        Ok(found.iter().map(remote).collect())
    }

    async fn follow(&self, remote: Remote) -> anyhow::Result<(StoredCanary, Verdict)> {
        let started = Timestamp::now();
        // Only has to differ from the last one.
        let token = format!("{}-{}", started.as_micros(), std::process::id());
        let asked = remote
            .annotate(REFRESH_ANNOTATION, Some(&token), None)
            .await?;
        let mut follower = Follower {
            remote,
            earlier_token: answered_token(&asked).filter(|old| *old != token),
            token,
            canary: asked,
            awaited: None,
            awaits_watch: self.watched,
            images: self.images.clone(),
            image_patience: self.timeout.unwrap_or(IMAGE_PATIENCE),
            absence: String::new(),
            // The steps of several rollouts could not be told apart.
            progress: (self.names.len() == 1).then(|| view::Progress::new(started)),
            started: Instant::now(),
            output: self.output,
        };
        let verdict = match timeout(self.timeout.unwrap_or(Duration::MAX), follower.run()).await {
            Ok(verdict) => verdict?,
            Err(_) => follower.timed_out(self.timeout.unwrap_or_default()),
        };
        Ok((follower.canary, verdict))
    }
}

#[derive(Serialize)]
struct Named {
    namespace: String,
    name: String,
    #[serde(flatten)]
    verdict: Verdict,
}

fn exit(fate: Fate) -> Exit {
    match fate {
        Fate::Promoted => Exit::Success,
        Fate::Failed => Exit::Refused,
        Fate::Superseded => Exit::Superseded,
        Fate::TimedOut => Exit::TimedOut,
    }
}

fn answered_token(canary: &StoredCanary) -> Option<String> {
    Some(canary.status.refresh.as_ref()?.token.clone())
}

enum Release {
    Revision(Awaited),
    Images(AwaitedImages),
}

impl Release {
    fn revision(&self) -> Option<&str> {
        match self {
            Self::Revision(awaited) => Some(&awaited.revision),
            Self::Images(awaited) => awaited.revision(),
        }
    }
}

struct Follower {
    remote: Remote,
    token: String,
    /// The answer that stood when the request was written.
    earlier_token: Option<String>,
    canary: StoredCanary,
    /// `None` until the refresh has its answer.
    awaited: Option<Release>,
    awaits_watch: bool,
    images: Vec<String>,
    image_patience: Duration,
    /// What was last said of images that the target lacks.
    absence: String,
    progress: Option<view::Progress>,
    started: Instant,
    output: Output,
}

impl Follower {
    async fn run(&mut self) -> anyhow::Result<Verdict> {
        let mut updates = self.remote.follow();
        let mut lost_since = None::<Instant>;
        loop {
            let step = match timeout(TICK, updates.next()).await.ok().flatten() {
                Some(Ok(canary)) => {
                    lost_since = None;
                    self.observe(canary).await
                }
                Some(Err(error)) => Err(error.into()),
                None => Ok(lost_since.is_none().then(|| self.abandoned()).flatten()),
            };
            match step {
                Ok(Some(verdict)) => return Ok(verdict),
                Ok(None) => {}
                Err(error) if matches!(error.downcast_ref(), Some(Error::Unreachable(_))) => {
                    if lost_since.is_none() {
                        complain(&format!("{error}; retrying"));
                    }
                    if lost_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
                        return Err(error);
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn observe(&mut self, canary: StoredCanary) -> anyhow::Result<Option<Verdict>> {
        let is_going = matches!(
            canary.status.phase,
            Some(Phase::Terminating | Phase::Terminated)
        );
        let is_same = canary.uid == self.canary.uid;
        ensure!(is_same && !is_going, "{} was deleted", canary.title());
        canary.require_managed()?;
        self.canary = canary;
        if self.awaited.is_none()
            && let Some(verdict) = self.confirm().await?
        {
            return Ok(Some(verdict));
        }
        let verdict = match &mut self.awaited {
            None => return Ok(None),
            Some(Release::Revision(awaited)) => awaited.verdict(&self.canary),
            Some(Release::Images(awaited)) => awaited.verdict(&self.canary),
        };
        let verdict = match self.awaits_watch {
            true => verdict.and_then(|verdict| verdict.watched(&self.canary)),
            false => verdict,
        };
        if let Some(news) = verdict.is_none().then(|| self.news()).flatten() {
            if self.output.is_text() {
                output::write(&news)?;
            } else {
                output::tell(&news);
            }
        }
        Ok(verdict)
    }

    fn news(&mut self) -> Option<String> {
        let (absence, style) = (self.present_absence(), self.style());
        let progress = self.progress.as_mut()?;
        if let Some(revision) = self.awaited.as_ref()?.revision() {
            return Some(progress.news(&self.canary, revision, Timestamp::now(), style));
        }
        self.absence = absence.filter(|absence| *absence != self.absence)?;
        Some(style.hang("", &format!("{} Waiting.", self.absence)))
    }

    /// Set while the images have yet to reach the target.
    fn present_absence(&self) -> Option<String> {
        match &self.awaited {
            Some(Release::Images(awaited)) if awaited.revision().is_none() => {
                Some(awaited.absence(&self.canary))
            }
            _ => None,
        }
    }

    /// Any new answer will do, also one to another pipeline's request: status is written on
    /// condition of the Canary's version, so that read began after this request.
    async fn confirm(&mut self) -> anyhow::Result<Option<Verdict>> {
        let canary = &self.canary;
        let answer = canary.status.refresh.as_ref();
        let Some(answer) = answer.filter(|_| answered_token(canary) != self.earlier_token) else {
            // A GitOps tool may have removed the request, or put back an old one.
            let request = &canary.requests.refresh;
            if request.is_none() || *request == self.earlier_token {
                let token = Some(self.token.as_str());
                self.remote
                    .annotate(REFRESH_ANNOTATION, token, None)
                    .await?;
            }
            return Ok(None);
        };
        let awaited = match &answer.revision {
            Some(revision) => Some(Awaited::new(revision.clone(), canary)),
            None => Awaited::without_revision(canary),
        };
        let is_refused = canary.status.reason == Some(Reason::InvalidSpec);
        match awaited {
            // The release that is on its way may also mend the spec.
            _ if !self.images.is_empty() && (answer.revision.is_some() || !is_refused) => {
                let awaited = AwaitedImages::new(self.images.clone(), canary);
                self.awaited = Some(Release::Images(awaited));
            }
            Some(awaited) if self.images.is_empty() => {
                self.awaited = Some(Release::Revision(awaited))
            }
            _ if is_refused || canary.status.phase == Some(Phase::Failed) => {
                return Ok(Some(Verdict {
                    outcome: Fate::Failed,
                    revision: None,
                    reason: canary.status.reason,
                    message: canary.message().into(),
                    instead: None,
                }));
            }
            _ => {
                let why = answer.error.as_deref().unwrap_or_default();
                bail!("{} has no revision to wait for: {why}", canary.title())
            }
        }
        Ok(None)
    }

    /// A dead controller keeps no deadline, so this keeps them for it.
    fn abandoned(&self) -> Option<Verdict> {
        let is_abandoned = match self.awaited {
            None => self.started.elapsed() > PATIENCE,
            Some(_) if self.present_absence().is_some() => {
                self.started.elapsed() > self.image_patience
            }
            Some(_) => view::overdue(&self.canary, Timestamp::now()) > PATIENCE,
        };
        is_abandoned.then(|| self.timed_out(Duration::from_secs(self.started.elapsed().as_secs())))
    }

    fn timed_out(&self, after: Duration) -> Verdict {
        let after = human(after);
        let silence = view::silence(&self.canary, Timestamp::now());
        let message = match &self.awaited {
            None => format!("No controller answered in {after}. Is Serin running?"),
            Some(_) if let Some(Silence { cause, traffic, .. }) = silence => {
                format!("No verdict in {after}. {cause} {traffic} Is Serin running?")
            }
            Some(_) if let Some(absence) = self.present_absence() => {
                format!("The release did not arrive in {after}. {absence}")
            }
            Some(_) => format!("No verdict in {after}. {}", self.canary.message()),
        };
        let revision = self.awaited.as_ref().and_then(Release::revision);
        Verdict {
            outcome: Fate::TimedOut,
            reason: revision.and(self.canary.status.reason),
            revision: revision.map(String::from),
            message,
            instead: None,
        }
    }

    fn style(&self) -> view::Style {
        if self.output.is_text() {
            output::style()
        } else {
            view::Style::PLAIN
        }
    }
}
