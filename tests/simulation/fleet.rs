//! Several Canaries, each with a controller of its own, that share nothing but their tickets.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use serin::object::Kind;
use serin::policy::{Board, Policy};
use serin::rollout::Action;
use serin::sim::{Cluster, Turn, Write};
use serin::time::Timestamp;
use serin::workload::Strategy;

use crate::story::{Story, plan_of};

pub fn policy(name: &str, spec: Value) -> Arc<Policy> {
    let object = json!({ "metadata": { "name": name, "namespace": "prod" }, "spec": spec });
    Policy::read(Kind::POLICY, &serde_json::from_value(object).unwrap()).into()
}

pub struct Member {
    pub story: Story,
    /// How late its watch delivers the others' tickets.
    pub lag: Duration,
    deliveries: VecDeque<(Timestamp, Board)>,
}

pub struct Fleet {
    pub members: Vec<Member>,
    pub now: Timestamp,
    pub board: Board,
    version: u64,
}

impl Fleet {
    /// Initialized Canaries named `app-0` and so on, each with its changes to the usual spec.
    pub fn new(members: impl IntoIterator<Item = (Value, Vec<Arc<Policy>>)>) -> Self {
        let member = |(index, (changes, policies)): (usize, (Value, _))| {
            let mut story = Story::on(Cluster::new(
                plan_of(&format!("app-{index}"), &changes).unwrap(),
                2,
                Strategy::default(),
            ));
            story.set_policies(Ok(policies));
            Member {
                story: story.settled(),
                lag: Duration::ZERO,
                deliveries: VecDeque::new(),
            }
        };
        let members = Vec::from_iter(members.into_iter().enumerate().map(member));
        let now = members
            .iter()
            .map(|member| member.story.sim.now())
            .max()
            .unwrap();
        let mut fleet = Self {
            members,
            now,
            board: Board::default(),
            version: 0,
        };
        fleet.run_for(Duration::ZERO);
        fleet
    }

    pub fn alike(count: usize, spec: Value) -> Self {
        Self::new(vec![(json!({}), vec![policy("rules", spec)]); count])
    }

    pub fn run_for(&mut self, time: Duration) {
        self.watch_for(time, &mut |_, _, _| {});
    }

    /// `watcher` gets each decision, with the number of its Canary.
    pub fn watch_for(&mut self, time: Duration, watcher: &mut impl FnMut(&Self, usize, &Turn)) {
        let end = self.now + time;
        loop {
            // One decision each, in turn, so that those of one instant interleave.
            while (0..self.members.len())
                .filter(|index| self.turn(*index, watcher))
                .count()
                > 0
            {}
            if self.now == end {
                return;
            }
            let events = self.members.iter().flat_map(|member| {
                [
                    member.story.sim.next_event(),
                    member.deliveries.front().map(|(at, _)| *at),
                ]
            });
            self.now = events.flatten().min().map_or(end, |next| next.min(end));
        }
    }

    fn turn(&mut self, index: usize, watcher: &mut impl FnMut(&Self, usize, &Turn)) -> bool {
        let (now, member) = (self.now, &mut self.members[index]);
        let mut has_turned = member.story.turn(now);
        if has_turned {
            let posts = member
                .story
                .turns
                .last()
                .unwrap()
                .writes
                .iter()
                .find_map(|write| match write {
                    Write::Action(Action::PostTicket(ticket)) => Some(ticket.clone()),
                    _ => None,
                });
            if let Some(ticket) = posts {
                let title = member.story.sim.cluster().canary.title.clone();
                self.version += 1;
                match ticket {
                    Some(ticket) => self.board.rewrite(&title, *ticket, self.version),
                    None => self.board.remove(&title),
                }
                self.publish();
                // Its watch brings its own write after all earlier ones.
                self.members[index].deliveries.clear();
                self[index].sim.change().board = self.board.clone();
            }
            watcher(self, index, self[index].turns.last().unwrap());
        } else if let Some((_, board)) = member.deliveries.pop_front_if(|(at, _)| *at <= now) {
            member.story.sim.change().board = board;
            has_turned = true;
        }
        has_turned
    }

    fn publish(&mut self) {
        for member in &mut self.members {
            member
                .deliveries
                .push_back((self.now + member.lag, self.board.clone()));
        }
    }

    /// With its Lease, which the garbage collector takes.
    pub fn delete(&mut self, index: usize) {
        let canary = &mut self[index].sim.change().canary;
        canary.deleting = true;
        let title = canary.title.clone();
        self.board.remove(&title);
        self.publish();
    }

    pub fn has_tickets(&self) -> bool {
        !self.board.places(self.now).is_empty()
    }

    pub fn has_canary_pods(&self, index: usize) -> bool {
        let target = self[index].sim.cluster().target.as_ref().unwrap();
        target.replicas > 0 || !target.pods.is_empty()
    }
}

impl std::ops::Index<usize> for Fleet {
    type Output = Story;

    fn index(&self, index: usize) -> &Story {
        &self.members[index].story
    }
}

impl std::ops::IndexMut<usize> for Fleet {
    fn index_mut(&mut self, index: usize) -> &mut Story {
        &mut self.members[index].story
    }
}
