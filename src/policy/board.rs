//! All tickets, and what they mean for each Canary.
//!
//! The line only says who should go next. What keeps a cap is the claim. A Canary writes its claim,
//! waits until its watch has delivered that very write, and starts only if fewer earlier claims stand
//! than the cap allows. A watch delivers writes in order, so the last of any set of claims has seen all
//! the others, whichever controller made them and however late its watch is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Culprit, Progress, Release, Ticket};
use crate::time::Timestamp;

/// Later positions are rounded up, so that a freed place does not rewrite every status in the line.
pub const EXACT_POSITIONS: u32 = 4;

/// By Canary, as `namespace/name`.
#[derive(Clone, Debug, Default)]
pub struct Board(BTreeMap<String, Posted>);

#[derive(Clone, Debug)]
struct Posted {
    ticket: Arc<Ticket>,
    /// The resource version of the write that made its claim.
    claimed_at: u64,
}

/// What the board shows one Canary.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub(crate) ticket: Option<Arc<Ticket>>,
    pub(crate) turn: Turn,
    /// The members of its release, with itself.
    pub(crate) peers: Arc<[Peer]>,
    /// When each release of its group's policy closes that has yet to start.
    pub(crate) gathering: BTreeSet<Timestamp>,
    /// The release that it has left still has members.
    pub(crate) is_end_awaited: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Peer {
    pub canary: String,
    /// `None` once it has left.
    pub progress: Option<Progress>,
    pub is_failing: bool,
    pub has_outage: bool,
    pub culprit: Option<Culprit>,
    pub has_postponed: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Turn {
    #[default]
    NotInLine,
    /// Its group waits for this member.
    Awaits(String),
    Behind {
        policy: String,
        cap: u32,
        position: u32,
    },
    /// It should claim a place of each of these policies.
    Free(BTreeSet<String>),
    /// It should withdraw its claim.
    Contested,
    Granted,
}

/// What counts once against a cap.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Party<'a> {
    Alone(&'a str),
    Together(&'a Release),
}

type Members<'a> = Vec<(&'a String, &'a Posted)>;

/// The places of one policy.
#[derive(Default)]
struct Line<'a> {
    /// Each with its first claim. One that runs comes before all claims.
    occupants: BTreeMap<Party<'a>, u64>,
    /// Of the parties that have had their turn worked out.
    waiting: u32,
    reserved: u32,
}

impl Line<'_> {
    fn others_before(&self, party: Party, claimed_at: u64) -> u32 {
        let others = self
            .occupants
            .iter()
            .filter(|(other, at)| **other != party && **at < claimed_at);
        others.count().try_into().unwrap_or(u32::MAX)
    }

    /// The places that are not this party's to take.
    fn taken(&self, party: Party) -> u32 {
        let reserved = if self.occupants.contains_key(&party) {
            0
        } else {
            self.reserved
        };
        self.others_before(party, u64::MAX) + reserved
    }
}

impl Board {
    /// `claimed_at` is the resource version of the write that made its claim.
    pub fn post(&mut self, canary: &str, ticket: Arc<Ticket>, claimed_at: u64) {
        self.0.insert(canary.into(), Posted { ticket, claimed_at });
    }

    /// The same for a write with this version, which may carry an earlier claim on.
    pub fn rewrite(&mut self, canary: &str, ticket: Ticket, version: u64) {
        let standing = self
            .0
            .get(canary)
            .filter(|old| ticket.keeps_claim_of(&old.ticket));
        let claimed_at = standing.map_or(version, |old| old.claimed_at);
        self.post(canary, ticket.into(), claimed_at);
    }

    /// Forgets a Canary's ticket.
    pub fn remove(&mut self, canary: &str) {
        self.0.remove(canary);
    }

    /// When [`Self::places`] may change by itself.
    pub(crate) fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.0
            .values()
            .filter_map(|posted| posted.ticket.opens_at)
            .filter(|at| *at > now)
            .min()
    }

    /// What the tickets mean for each Canary, by `namespace/name`.
    pub fn places(&self, now: Timestamp) -> BTreeMap<String, Place> {
        let (mut turns, releases) = (self.turns(now), self.releases());
        let has_members = |release| {
            releases
                .get(release)
                .is_some_and(|peers| peers.iter().any(|peer| peer.progress.is_some()))
        };
        let gathering = |policy: &String| {
            let is_gathering = |peer: &Peer| {
                peer.progress
                    .is_some_and(|progress| progress < Progress::Started)
            };
            let open = releases.iter().filter(|(release, peers)| {
                release.policy == *policy && peers.iter().any(is_gathering)
            });
            open.map(|(release, _)| release.closes_at).collect()
        };
        let mut places = BTreeMap::new();
        for (canary, Posted { ticket, .. }) in &self.0 {
            let report = ticket.group.as_ref();
            let place = Place {
                ticket: Some(Arc::clone(ticket)),
                turn: turns.remove(canary).unwrap_or_default(),
                peers: report
                    .and_then(|report| releases.get(&report.release))
                    .cloned()
                    .unwrap_or_default(),
                gathering: report
                    .filter(|report| report.progress == Progress::Joining)
                    .map(|report| gathering(&report.release.policy))
                    .unwrap_or_default(),
                is_end_awaited: ticket
                    .ended
                    .as_ref()
                    .is_some_and(|ended| has_members(&ended.release)),
            };
            places.insert(canary.clone(), place);
        }
        places
    }

    fn releases(&self) -> BTreeMap<&Release, Arc<[Peer]>> {
        let mut releases = BTreeMap::<_, Vec<_>>::new();
        for (canary, Posted { ticket, .. }) in &self.0 {
            if let Some(report) = &ticket.group {
                releases.entry(&report.release).or_default().push(Peer {
                    canary: canary.clone(),
                    progress: Some(report.progress),
                    is_failing: report.is_failing,
                    has_outage: report.has_outage,
                    ..Peer::default()
                });
            }
            if let Some(ended) = &ticket.ended {
                releases.entry(&ended.release).or_default().push(Peer {
                    canary: canary.clone(),
                    culprit: ended.culprit.clone(),
                    has_postponed: ended.is_postponed,
                    ..Peer::default()
                });
            }
        }
        releases
            .into_iter()
            .map(|(release, peers)| (release, peers.into()))
            .collect()
    }

    fn turns(&self, now: Timestamp) -> BTreeMap<&String, Turn> {
        let mut lines = BTreeMap::<&String, Line>::new();
        let mut parties = BTreeMap::<Party, Members>::new();
        for (canary, posted) in &self.0 {
            let ticket = &*posted.ticket;
            let party = ticket
                .group
                .as_ref()
                .map_or(Party::Alone(canary), |report| {
                    Party::Together(&report.release)
                });
            parties.entry(party).or_default().push((canary, posted));
            // A member that is rolling back still stands in its group's place.
            let is_unwinding = ticket.is_running && ticket.group.is_none();
            let occupant = ticket
                .ended
                .as_ref()
                .filter(|_| is_unwinding)
                .map_or(party, |ended| Party::Together(&ended.release));
            let rank = if ticket.is_running {
                0
            } else {
                posted.claimed_at
            };
            for policy in ticket
                .claim
                .iter()
                .chain(ticket.caps.keys().filter(|_| ticket.is_running))
            {
                let first = lines
                    .entry(policy)
                    .or_default()
                    .occupants
                    .entry(occupant)
                    .or_insert(rank);
                *first = rank.min(*first);
            }
        }
        let mut parties = Vec::from_iter(parties);
        parties.sort_by_cached_key(|(_, members)| {
            members.iter().filter_map(|(_, it)| it.ticket.since).min()
        });
        let mut turns = BTreeMap::new();
        for (party, members) in parties {
            let is_ready = |ticket: &Ticket| {
                let is_open = ticket.opens_at.is_some_and(|at| at <= now);
                match ticket.group.as_ref().map(|report| report.progress) {
                    Some(Progress::Joining) => false,
                    // The pods that it may have are those of an earlier revision.
                    Some(Progress::Gathered) => is_open,
                    _ => is_open || ticket.is_running,
                }
            };
            match members.iter().find(|(_, posted)| !is_ready(&posted.ticket)) {
                None => turns.extend(take_turn(party, &members, &mut lines)),
                Some(_) if matches!(party, Party::Alone(_)) => {}
                Some((late, _)) => turns.extend(
                    members
                        .iter()
                        .map(|(canary, _)| (*canary, Turn::Awaits((*late).clone()))),
                ),
            }
        }
        turns
    }
}

/// Call this for each party in the order of the line.
fn take_turn<'a>(
    party: Party<'a>,
    members: &Members<'a>,
    lines: &mut BTreeMap<&'a String, Line<'a>>,
) -> Vec<(&'a String, Turn)> {
    // Each member claims the places of all, so that two groups cannot each hold what the other lacks.
    let mut caps = BTreeMap::<&String, u32>::new();
    for (policy, cap) in members.iter().flat_map(|(_, posted)| &posted.ticket.caps) {
        caps.entry(policy)
            .and_modify(|least| *least = (*cap).min(*least))
            .or_insert(*cap);
        lines.entry(policy).or_default();
    }
    let each = || {
        caps.iter()
            .filter_map(|(policy, cap)| Some((*policy, *cap, lines.get(policy)?)))
    };
    let full = each().filter(|(_, cap, line)| line.taken(party) >= *cap);
    let behind = full
        .map(|(policy, cap, line)| {
            (
                (line.others_before(party, u64::MAX) + line.waiting).saturating_sub(cap) + 1,
                policy,
                cap,
            )
        })
        .max();
    let turn = |Posted { ticket, claimed_at }: &Posted| {
        let holds = |(policy, cap, line): (_, _, &Line)| {
            ticket.claim.contains(policy) && line.others_before(party, *claimed_at) < cap
        };
        match behind {
            _ if ticket.is_running || each().all(holds) => Turn::Granted,
            _ if !ticket.claim.is_empty() => Turn::Contested,
            None => Turn::Free(caps.keys().map(|policy| (*policy).clone()).collect()),
            Some((position, policy, cap)) => Turn::Behind {
                policy: policy.clone(),
                cap,
                position: if position <= EXACT_POSITIONS {
                    position
                } else {
                    position.next_power_of_two()
                },
            },
        }
    };
    let turns = members
        .iter()
        .map(|(canary, posted)| (*canary, turn(posted)))
        .collect();
    // Whoever is next for all its caps keeps a place of each, or later parties could starve it. Those
    // behind it keep none, so a long line for one cap does not use up another.
    let is_next = each().all(|(_, cap, line)| line.taken(party) <= cap);
    for policy in caps.keys() {
        if let Some(line) = lines
            .get_mut(policy)
            .filter(|line| !line.occupants.contains_key(&party))
        {
            line.waiting += 1;
            line.reserved += u32::from(is_next);
        }
    }
    turns
}
