//! Ops of every kind that push each other along a random graph, and a serial model of that.

use std::collections::{HashMap, VecDeque};

use proptest::prelude::*;
use windrow::bytemuck::{Pod, Zeroable};
use windrow::conveyor;
use windrow::queue::{
    Asking, BytesOp, Combine, Combining, Limits, Op, Options, Outbox, Queue, Request, WithBytes,
};
use windrow::{Pe, Result};

use super::injection::{handler_point, point};

const TYPES: usize = 5;
const ASK: usize = 1;
const TEXT: usize = 2;
const SUM: usize = 3;

/// Some rounds of a queue, whose outcome any PE can work out.
#[derive(Clone, Copy, Debug)]
pub struct OpGraph {
    pub pes: usize,
    pub per_node: usize,
    pub hops: usize,
    pub buffer_bytes: usize,
    pub most_roots: usize,
    pub depth: u32,
    /// Chooses which types may push which.
    pub declared: usize,
    /// A bit for each pair of types: whether the one does push the other, if it may.
    pub edges: u32,
    /// Chooses the calls and the limits.
    pub style: usize,
    pub seed: u64,
}

pub fn op_graph() -> impl Strategy<Value = OpGraph> {
    let shape = (1..=9_usize, 1..=5_usize, 1..=3_usize, prop_oneof![1..300_usize, Just(4096)]);
    // A few long chains are what most easily fools a count of ops.
    let spread = prop_oneof![(0..60_usize, 0..5_u32), (Just(1), 6..13_u32)];
    let usage = (spread, 0..3_usize, any::<[u32; 2]>(), 0..6_usize, any::<u64>());
    (shape, usage).prop_map(|((pes, per_node, hops, buffer_bytes), usage)| {
        let ((most_roots, depth), declared, [some, more], style, seed) = usage;
        let edges = some | more;
        OpGraph {
            pes,
            per_node,
            hops,
            buffer_bytes,
            most_roots,
            depth,
            declared,
            edges,
            style,
            seed,
        }
    })
}

/// All that it does is in proportion to its weight, so it makes no difference which merge.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Message {
    seed: u64,
    weight: u32,
    /// Counts those of its type from its source to its destination.
    sequence: u32,
    source: u32,
    depth: u16,
    round: u16,
}

/// A type, a destination and what goes there.
type Push = (usize, usize, Message);

struct Node<'a> {
    graph: &'a OpGraph,
    declared: [&'static [usize]; TYPES],
    pe: &'a Pe,
    rank: usize,
    round: u16,
    /// Of all that each type has handled, and then of the replies.
    digests: [u64; TYPES + 1],
    sequences: [HashMap<(usize, usize), u32>; 2],
    asked: VecDeque<(usize, Message)>,
}

fn text(message: Message) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(message.seed);
    let mut bytes = vec![0; [0, 9, 40, 400][random.usize(..4)] * random.usize(..=4) / 4];
    random.fill(&mut bytes);
    bytes
}

fn reply(server: usize, request: Message) -> u64 {
    request.seed.rotate_left(7) ^ server as u64
}

impl OpGraph {
    fn draw(&self, kind: usize, parent: Message, random: &mut fastrand::Rng) -> Push {
        // Few seeds are common, so that some ops merge and some PEs get more than their share.
        let seed = if kind == SUM || random.bool() { random.u64(..6) } else { random.u64(..) };
        let destination =
            if random.bool() { seed as usize % self.pes } else { random.usize(..self.pes) };
        (kind, destination, Message { seed, ..parent })
    }

    fn roots(&self, round: u16, source: usize) -> Vec<Push> {
        let mut random =
            fastrand::Rng::with_seed(self.seed ^ u64::from(round) << 32 ^ source as u64);
        let count = if random.u8(..4) == 0 { 0 } else { random.usize(..=self.most_roots) };
        let parent = Message { weight: 1, depth: self.depth as u16, round, ..Message::zeroed() };
        (0..count).map(|_| self.draw(random.usize(..TYPES), parent, &mut random)).collect()
    }

    /// Every op is handled once, in its round, and in order for its type, source and destination.
    pub fn run(&self, pe: &Pe) -> Result<()> {
        [stages::run, knot::run, mixed::run][self.declared](self, pe)
    }

    fn options(&self) -> Options {
        let limits = match self.style {
            3 => Limits::new().max_ops(3),
            4 => Limits::new().max_bytes(200).flush_timeout(std::time::Duration::ZERO),
            _ => Limits::new(),
        };
        let conveyor = conveyor::Options::new().hops(self.hops).buffer_bytes(self.buffer_bytes);
        Options::new().name("graph").conveyor(conveyor).limits(limits)
    }
}

impl<'a> Node<'a> {
    fn new(
        graph: &'a OpGraph,
        declared: [&'static [usize]; TYPES],
        pe: &'a Pe,
        rank: usize,
    ) -> Self {
        let (digests, sequences, asked) = Default::default();
        Self { graph, declared, pe, rank, round: 0, digests, sequences, asked }
    }

    /// Adds a message to a digest, and returns what it pushes.
    fn effect(&mut self, kind: usize, digest: usize, message: Message) -> Vec<Push> {
        let Message { seed, depth, weight, .. } = message;
        let mut random = fastrand::Rng::with_seed(
            self.graph.seed ^ seed ^ (digest as u64) << 40 ^ u64::from(depth) << 50,
        );
        self.digests[digest] =
            random.u64(..).wrapping_mul(weight.into()).wrapping_add(self.digests[digest]);
        let Some(depth) = depth.checked_sub(1) else { return Vec::new() };
        let has_edge = |&next: &usize| self.graph.edges >> (kind * TYPES + next) & 1 == 1;
        let kinds =
            (0..random.usize(..4)).filter_map(|_| random.choice(self.declared[kind]).copied());
        let kinds = Vec::from_iter(kinds.filter(has_edge));
        kinds
            .iter()
            .map(|&next| self.graph.draw(next, Message { depth, ..message }, &mut random))
            .collect()
    }

    fn stamp(&mut self, (kind, destination, message): Push) -> Push {
        let sequence = self.sequences[0].entry((kind, destination)).or_default();
        *sequence += 1;
        self.asked.extend((kind == ASK).then_some((destination, message)));
        (kind, destination, Message { sequence: *sequence, source: self.rank as u32, ..message })
    }

    fn handle(&mut self, kind: usize, message: Message) -> Vec<Push> {
        handler_point(self.pe);
        let sequence = self.sequences[1].entry((kind, message.source as usize)).or_default();
        *sequence += 1;
        assert!(kind == SUM || message.sequence == *sequence, "{message:?} is not {sequence}");
        assert_eq!(message.round, self.round);
        let pushes = self.effect(kind, kind, message);
        pushes.into_iter().map(|push| self.stamp(push)).collect()
    }

    fn take_reply(&mut self, value: u64) -> Vec<Push> {
        let (server, request) = self.asked.pop_front().unwrap();
        assert_eq!(value, reply(server, request));
        let pushes = self.effect(ASK, TYPES, request);
        pushes.into_iter().map(|push| self.stamp(push)).collect()
    }

    /// What this PE's digests must be after so many rounds.
    fn model(&self, rounds: u16) -> [u64; TYPES + 1] {
        let pes = 0..self.graph.pes;
        let mut nodes = Vec::from_iter(
            pes.clone().map(|rank| Node::new(self.graph, self.declared, self.pe, rank)),
        );
        let roots = |source| (0..rounds).flat_map(move |round| self.graph.roots(round, source));
        let mut open =
            Vec::from_iter(pes.flat_map(|source| roots(source).map(move |it| (source, it))));
        while let Some((source, (kind, destination, message))) = open.pop() {
            open.extend(
                nodes[destination].effect(kind, kind, message).iter().map(|&it| (destination, it)),
            );
            if kind == ASK {
                open.extend(
                    nodes[source].effect(ASK, TYPES, message).iter().map(|&it| (source, it)),
                );
            }
        }
        nodes[self.rank].digests
    }
}

/// Makes a module with the five op types, each of which may push those whose indices follow it.
macro_rules! op_types {
    ($module:ident: $($name:ident => [$($next:tt)*]),*) => {
        mod $module {
            use super::*;

            $(
                #[derive(Clone, Copy, Pod, Zeroable)]
                #[repr(transparent)]
                struct $name(Message);

                impl $name {
                    #[allow(unused_variables, clippy::never_loop)]
                    fn send(pushes: Vec<Push>, out: &mut Outbox<($(op_types!(@listed $next),)*)>) {
                        for (kind, to, message) in pushes {
                            match kind {
                                $($next => op_types!(@push $next, out, to, message),)*
                                _ => unreachable!(),
                            }
                        }
                    }
                }

                op_types!(@handler $name, ($(op_types!(@listed $next),)*));
            )*

            pub fn run(graph: &OpGraph, pe: &Pe) -> Result<()> {
                type All = (Plain, Asking<Ask>, WithBytes<Text>, Combining<Sum>, Last);
                let mut queue = Queue::<All>::with_options(pe.world(), graph.options())?;
                let node = &mut Node::new(graph, [$(&[$($next),*]),*], pe, pe.rank());
                for round in 0..3 {
                    node.round = round;
                    for root in graph.roots(round, pe.rank()) {
                        point(pe)?;
                        let (kind, to, message) = root;
                        if graph.style == 2 || graph.style > 2 && round == 1 {
                            while !try_push(&mut queue, node, root) {
                                queue.progress(node);
                            }
                        } else if graph.style == 1 && kind == ASK {
                            let request = Ask(node.stamp(root).2);
                            queue.push_all(node, [(to, request)]);
                        } else {
                            let (_, _, message) = node.stamp((kind, to, message));
                            match kind {
                                0 => queue.push(node, to, Plain(message)),
                                ASK => queue.push(node, to, Ask(message)),
                                TEXT => queue.push_bytes(node, to, Text(message), &text(message)),
                                SUM => queue.push(node, to, Sum(message)),
                                _ => queue.push_all(node, [(to, Last(message))]),
                            }
                        }
                    }
                    point(pe)?;
                    queue.finish(node)?;
                    assert_eq!(node.digests, node.model(round + 1));
                    assert_eq!((queue.size().outstanding, node.asked.len()), (0, 0));
                }
                return Ok(());

                fn try_push(queue: &mut Queue<All>, node: &mut Node, root: Push) -> bool {
                    let (kind, to, message) = node.stamp(root);
                    let is_pushed = match kind {
                        0 => queue.try_push(to, Plain(message)),
                        ASK => queue.try_push(to, Ask(message)),
                        TEXT => queue.try_push_bytes(to, Text(message), &text(message)),
                        SUM => queue.try_push(to, Sum(message)),
                        _ => queue.try_push(to, Last(message)),
                    };
                    if !is_pushed {
                        *node.sequences[0].get_mut(&(kind, to)).unwrap() -= 1;
                        node.asked.pop_back_if(|_| kind == ASK);
                    }
                    is_pushed
                }
            }
        }
    };
    (@listed 0) => { Plain };
    (@listed 1) => { Asking<Ask> };
    (@listed 2) => { WithBytes<Text> };
    (@listed 3) => { Combining<Sum> };
    (@listed 4) => { Last };
    (@push 0, $out:ident, $to:ident, $it:ident) => { $out.push($to, Plain($it)) };
    (@push 1, $out:ident, $to:ident, $it:ident) => { $out.push($to, Ask($it)) };
    (@push 2, $out:ident, $to:ident, $it:ident) => { $out.push_bytes($to, Text($it), &text($it)) };
    (@push 3, $out:ident, $to:ident, $it:ident) => { $out.push($to, Sum($it)) };
    (@push 4, $out:ident, $to:ident, $it:ident) => { $out.push($to, Last($it)) };
    (@handler Plain, $sends:ty) => { op_types!(@op Plain, 0, $sends); };
    (@handler Last, $sends:ty) => { op_types!(@op Last, 4, $sends); };
    (@handler Sum, $sends:ty) => {
        op_types!(@op Sum, SUM, $sends);

        impl Combine for Sum {
            type Key = (u64, u16);

            fn key(&self) -> (u64, u16) {
                (self.0.seed, self.0.depth)
            }

            fn merge(self, later: Self) -> Option<Self> {
                let weight = Some(self.0.weight + later.0.weight).filter(|&weight| weight <= 7)?;
                Some(Self(Message { weight, ..self.0 }))
            }
        }
    };
    (@op $name:ident, $kind:expr, $sends:ty) => {
        impl Op for $name {
            type State<'a> = Node<'a>;
            type Sends = $sends;

            fn apply(self, node: &mut Node, out: &mut Outbox<$sends>) {
                Self::send(node.handle($kind, self.0), out);
            }
        }
    };
    (@handler Text, $sends:ty) => {
        impl BytesOp for Text {
            type State<'a> = Node<'a>;
            type Sends = $sends;

            fn apply(self, bytes: &[u8], node: &mut Node, out: &mut Outbox<$sends>) {
                assert_eq!(bytes, text(self.0));
                Self::send(node.handle(TEXT, self.0), out);
            }
        }
    };
    (@handler Ask, $sends:ty) => {
        impl Request for Ask {
            type State<'a> = Node<'a>;
            type Reply = u64;
            type Sends = $sends;

            fn answer(self, node: &mut Node, out: &mut Outbox<$sends>) -> u64 {
                Self::send(node.handle(ASK, self.0), out);
                reply(node.rank, self.0)
            }

            fn receive(replies: &[u64], node: &mut Node, out: &mut Outbox<$sends>) {
                replies.iter().for_each(|&value| Self::send(node.take_reply(value), out));
            }
        }
    };
}

op_types!(stages: Plain => [], Ask => [0 3], Text => [0 1 3], Sum => [0], Last => [0 1 2 3]);
op_types!(knot: Plain => [0 1 2 3 4], Ask => [0 1 2 3 4], Text => [0 1 2 3 4], Sum => [0 1 2 3 4], Last => [0 1 2 3 4]);
op_types!(mixed: Plain => [1 2], Ask => [0 3], Text => [2 3 4], Sum => [3 4], Last => []);
