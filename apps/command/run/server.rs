//! The launcher's side of PMI-1: a key store and a barrier, one line for each request. That
//! is enough for MPICH too, unless the program spawns processes or publishes names.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use crate::failure::Failure;

/// How far a PE has come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The PE has sent nothing, and may not be a parallel program at all.
    Silent,
    Joined,
    Finalized,
}

struct Client {
    /// `None` once the PE has closed its end.
    socket: Option<UnixStream>,
    /// The bytes of a request whose line has not ended yet.
    unread: Vec<u8>,
    stage: Stage,
}

#[derive(Default)]
pub struct Server {
    clients: Vec<Client>,
    values: HashMap<String, String>,
    /// The PEs in the barrier.
    waiting: Vec<usize>,
}

impl Server {
    pub fn add(&mut self, socket: UnixStream) -> std::io::Result<()> {
        socket.set_nonblocking(true)?;
        self.clients.push(Client {
            socket: Some(socket),
            unread: Vec::new(),
            stage: Stage::Silent,
        });
        Ok(())
    }

    pub fn sockets(&self) -> impl Iterator<Item = (usize, &UnixStream)> {
        let clients = self.clients.iter().enumerate();
        clients.filter_map(|(rank, client)| Some((rank, client.socket.as_ref()?)))
    }

    pub fn stage(&self, rank: usize) -> Stage {
        self.clients[rank].stage
    }

    /// A PE that waits for all the others, if any does.
    pub fn waiter(&self) -> Option<usize> {
        self.waiting.first().copied()
    }

    /// Answers every request that a PE has sent. Fails if the PE asks to end the job.
    pub fn serve(&mut self, rank: usize) -> Result<(), Failure> {
        let Client { socket, unread, .. } = &mut self.clients[rank];
        let outcome = socket.as_mut().map(|socket| socket.read_to_end(unread));
        if !matches!(outcome, Some(Err(cause)) if cause.kind() == ErrorKind::WouldBlock) {
            *socket = None;
        }
        let whole = unread.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1);
        let lines = Vec::from_iter(unread.drain(..whole));
        String::from_utf8_lossy(&lines).lines().try_for_each(|line| self.answer(rank, line))
    }

    fn answer(&mut self, rank: usize, line: &str) -> Result<(), Failure> {
        // The field `message` is Windrow's addition to PMI-1. It comes last, with NUL for each line
        // end. An empty message means that nothing went wrong.
        let (line, message) =
            line.split_once(" message=").map_or((line, None), |it| (it.0, Some(it.1)));
        let fields: HashMap<_, _> =
            line.split(' ').filter_map(|word| word.split_once('=')).collect();
        let field = |name: &str| fields.get(name).copied().unwrap_or("");
        let reply = match field("cmd") {
            "init" => {
                self.clients[rank].stage = Stage::Joined;
                "response_to_init pmi_version=1 pmi_subversion=1 rc=0".into()
            }
            "get_my_kvsname" => "my_kvsname kvsname=windrow rc=0".into(),
            "get_maxes" => "maxes kvsname_max=256 keylen_max=64 vallen_max=1024 rc=0".into(),
            "get_appnum" => "appnum appnum=0 rc=0".into(),
            "get_universe_size" => format!("universe_size size={} rc=0", self.clients.len()),
            "get" if field("key") == "PMI_process_mapping" => {
                // PMI's notation for one node, number 0, that has all ranks.
                format!("get_result rc=0 value=(vector,(0,1,{}))", self.clients.len())
            }
            "put" => {
                self.values.insert(field("key").into(), field("value").into());
                "put_result rc=0".into()
            }
            "get" => match self.values.get(field("key")) {
                Some(value) => format!("get_result rc=0 value={value}"),
                None => "get_result rc=-1 msg=no_such_key".into(),
            },
            "barrier_in" => {
                self.waiting.push(rank);
                if self.waiting.len() == self.clients.len() {
                    let waiting = std::mem::take(&mut self.waiting);
                    waiting.into_iter().for_each(|rank| self.reply(rank, "barrier_out rc=0"));
                }
                return Ok(());
            }
            "finalize" => {
                self.clients[rank].stage = Stage::Finalized;
                "finalize_ack rc=0".into()
            }
            "abort" => {
                let status = field("exitcode").parse().unwrap_or(1);
                return Err(match message {
                    None => Failure::new(status, format!("PE {rank} ended the job")),
                    Some("") => Failure { message: None, status },
                    Some(message) => Failure::new(status, message.replace('\0', "\n")),
                });
            }
            other => {
                let other = fields.get("mcmd").unwrap_or(&other);
                let message =
                    format!("PE {rank} sent the PMI command {other:?}, which is not served");
                return Err(Failure::new(1, message));
            }
        };
        self.reply(rank, &reply);
        Ok(())
    }

    fn reply(&mut self, rank: usize, reply: &str) {
        if let Some(socket) = &mut self.clients[rank].socket {
            // If the write fails, the PE has died. That is reported when the PE is reaped.
            let _ = socket.write_all(format!("cmd={reply}\n").as_bytes());
        }
    }
}
