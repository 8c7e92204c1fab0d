//! Performance variables, and the stack of tools.

use std::cell::Cell;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value as Json;
use windrow::conveyor::Options;
use windrow::queue::{BytesOp, CommQueue, ItemQueue, Outbox, WithBytes};
use windrow::rma::{Compare, Strides, Update};
use windrow::tools::*;
use windrow::{Conveyor, ErrorKind, Pe, Queue, Result, Settings};

use crate::common::{assert_error, in_time, job, try_job};

fn read<const N: usize>(monitor: &Monitor, names: [&str; N]) -> [u64; N] {
    names.map(|name| monitor.open(name).unwrap().read())
}

fn run_with(
    pes: usize,
    settings: Settings,
    program: impl Fn(&Pe) -> Result<()> + Send + Sync + 'static,
) -> Result<()> {
    in_time(move || windrow::run_threads_with(pes, &settings, program)).map(drop)
}

#[test]
fn each_operation_is_counted_once_on_its_own_context() {
    for bytes in ["off", "on"] {
        let settings = Settings::from_env().unwrap().with("count-bytes", bytes).unwrap();
        run_with(3, settings, move |pe| {
            let (array, flag, cell) = (pe.alloc::<u32>(9000)?, pe.alloc::<u64>(1)?, Cell::new(0));
            let (context, mut queue) = (pe.world().contexts().shared(), CommQueue::new(pe));
            for target in 0..3 {
                array.put(target, 0, 1);
                array.put_slice(target, 0, &[1; 9000]);
                array.put_strided(target, 0, Strides::elements(5).remote(2), &[1; 5]);
                array.put_with_signal(target, 0, &[1; 2], flag.signal_add(0, 1));
                queue.put(&array, target, 0, 1);
                array.get(target, 0);
                pe.scope(|scope| scope.get_slice(&array, target, 0, &mut []));
                queue.get(&array, target, 0, &cell);
                array.fetch_add(target, 0, 1);
                assert!(queue.try_push(&array, target, 0, Update::Increment));
            }
            let view = array.view();
            thread::scope(|threads| {
                for _ in 0..2 {
                    threads.spawn(|| {
                        (0..300).for_each(|step| context.access(view).add(step % 3, 1, 1))
                    });
                }
            });
            queue.quiet();
            context.quiet();
            pe.world().barrier()?;
            let own = context.monitor().clone();
            drop(context);
            for stage in ["issued", "completed"] {
                let names = ["puts", "gets", "atomics"].map(|kind| format!("{kind}.{stage}"));
                let names = names.each_ref().map(String::as_str);
                let all =
                    [pe.context_monitor(), &own, pe.monitor()].map(|monitor| read(monitor, names));
                assert_eq!(all, [[27, 9, 6], [0, 0, 600], [27, 9, 606]]);
            }
            assert_eq!(
                read(pe.monitor(), ["puts.pending", "gets.pending", "atomics.pending"]),
                [0; 3]
            );
            match bytes {
                "on" => assert_eq!(
                    read(pe.monitor(), ["puts.bytes", "gets.bytes", "atomics.bytes"]),
                    [12 * 9009, 24, 4 * 606]
                ),
                _ => assert_error(
                    &own.open("puts.bytes").err().unwrap(),
                    ErrorKind::Setting,
                    &["WINDROW_COUNT_BYTES"],
                ),
            }
            Ok(())
        })
        .unwrap();
    }
}

#[test]
fn pending_issued_and_completed_differ_while_the_network_is_held() {
    for seed in 0..20 {
        let settings =
            Settings::default().with("fabric", "sim").unwrap().with("sim-seed", seed).unwrap();
        run_with(2, settings, |pe| {
            let (words, other) = (pe.alloc::<u64>(2)?, 1 - pe.rank());
            let counts = || read(pe.monitor(), ["puts.pending", "puts.issued", "puts.completed"]);
            pe.start_batch();
            (0..5).for_each(|_| words.put(other, 0, 1));
            words.signal_set(1, 1).send(other);
            // Nothing completes until this PE next polls.
            assert_eq!(counts(), [5, 1, 0]);
            pe.stop_batch();
            assert!(matches!(counts(), [0, 6, 0 | 1]));
            pe.quiet();
            assert_eq!(counts(), [0, 6, 6]);
            Ok(())
        })
        .unwrap();
    }
}

#[derive(Clone, Copy, windrow::bytemuck::Pod, windrow::bytemuck::Zeroable)]
#[repr(C)]
struct Blob;

impl BytesOp for Blob {
    type State<'a> = ();
    type Sends = ();

    fn apply(self, _: &[u8], _: &mut (), _: &mut Outbox<()>) {}
}

#[test]
fn items_and_buffers_are_counted_on_each_hop_and_outlive_their_conveyors() {
    job(8, |pe| {
        let names = ["queue.sent", "queue.received", "queue.fill"];
        for hops in (1..=3).cycle().take(30) {
            let mut conveyor = Conveyor::<u64>::with_options(
                pe.world(),
                Options::new().hops(hops).buffer_bytes(240),
            )?;
            conveyor.exchange((0..80).map(|item| (item % 8, 7)), |_| {})?;
            for hop in 0..4 {
                let record = if hop + 1 < hops { 12 } else { 8 };
                let expected = if hop < hops { [640, 640, 640 * record] } else { [0; 3] };
                let own = read(&conveyor.monitor().hop(hop), names);
                assert_eq!(own.map(|count| pe.world().sum(count).unwrap()), expected);
                assert!((hop > 0 || own[0] == 80) && (hop + 1 != hops || own[1] == 80));
            }
            let [buffers, room] = read(conveyor.monitor(), ["queue.buffers", "queue.room"]);
            assert_eq!([buffers, room], [conveyor.statistics().buffers, 240 * buffers]);
        }
        assert_eq!(
            [0, 1, 2].map(|hop| pe
                .world()
                .sum(read(&pe.monitor().hop(hop), ["queue.sent"])[0])
                .unwrap()),
            [30 * 640, 20 * 640, 10 * 640]
        );

        let mut queue = Queue::<WithBytes<Blob>>::new(pe.world())?;
        (0..8).for_each(|to| queue.push_bytes(&mut (), to, Blob, &[0; 100]));
        queue.finish(&mut ())?;
        assert_eq!(read(queue.monitor(), ["queue.sent", "queue.received"]), [8, 8]);
        Ok(())
    });
}

#[test]
fn a_queue_with_no_room_counts_a_stall_and_its_spill() {
    try_job(1, &[("buffer-bytes", 64)], |pe| {
        let mut queue = ItemQueue::<u64>::new(pe.world())?;
        let names = ["queue.stalls", "queue.spill", "queue.spilled"];
        while queue.try_push(0, 1) {}
        assert!(!queue.try_push(0, 1));
        assert_eq!(read(queue.monitor(), names), [1, 12, 12]);
        queue.finish()?;
        assert_eq!(read(queue.monitor(), names), [1, 0, 12]);
        Ok(())
    })
    .unwrap();
}

#[test]
fn resources_rise_and_fall_and_no_handle_disturbs_another() {
    job(2, |pe| {
        let names =
            ["heap.used", "heap.peak", "heap.allocations", "heap.frees", "teams", "contexts"];
        let [mut one, other, mut level] = ["heap.allocations", "heap.allocations", "heap.used"]
            .map(|it| pe.monitor().open(it).unwrap());
        let mut array = pe.alloc::<u8>(1000)?;
        assert_eq!([one.reset(), level.reset()], [1, 1024]);
        drop(pe.alloc::<u8>(5000)?);
        array.resize(1)?;
        assert_eq!([one.read(), other.read(), level.read()], [1, 2, 128]);
        let [row, column] = pe.world().split_2d(2, Default::default())?;
        let contexts = [(); 2].map(|()| row.contexts().sharing_default().private());
        assert_eq!(read(pe.monitor(), names), [128, 6144, 2, 1, 3, 3]);
        let networked = u64::from(contexts[0].resource().is_some());
        assert_eq!(
            read(pe.monitor(), ["resources.open", "resources.sharing"]),
            [networked, 3 * networked]
        );
        row.barrier()?;
        row.sum(1_u32)?;
        assert_eq!(
            [&row, &column].map(|team| read(team.monitor(), ["team.steps", "team.bytes"])),
            [[2, 4], [0, 0]]
        );
        assert_error(
            &row.monitor().open("teams").err().unwrap(),
            ErrorKind::Setting,
            &["bound to"],
        );
        assert!(read(pe.monitor(), ["arena.used"]) > [0]);
        drop(contexts);
        drop((array, row, column));
        assert_eq!(read(pe.monitor(), names), [0, 6144, 2, 2, 1, 1]);
        assert_eq!(read(pe.monitor(), ["arena.used"]), [0]);
        Ok(())
    });
}

#[test]
fn another_thread_sees_a_pe_wait() {
    let settings = Settings::from_env().unwrap();
    let settings = if settings.simulates() { Settings::default() } else { settings };
    run_with(1, settings, |pe| {
        let (flag, monitor) = (pe.alloc::<u64>(1)?, pe.monitor().clone());
        let (contexts, view) = (pe.world().contexts(), flag.view());
        assert_eq!(read(&monitor, ["time.waiting", "activity"]), [0, Activity::Running as u64]);
        thread::scope(|threads| {
            threads.spawn(|| {
                while !matches!(read(&monitor, ["time.waiting", "activity"]), [(5_000_000..), 1]) {}
                contexts.private().access(view).signal_set(0, 1).send(0);
            });
            flag.wait_until(0, Compare::Equal, 1);
        });
        let [waiting, activity] = read(&monitor, ["time.waiting", "activity"]);
        assert!(
            u128::from(waiting) < monitor.elapsed().as_nanos()
                && activity == Activity::Running as u64
        );
        Ok(())
    })
    .unwrap();
}

/// Logs what it sees. It swallows a message that has its number, and keeps those with bytes.
#[derive(Clone, Default)]
struct Spy {
    number: i64,
    kinds: Vec<Kind>,
    log: Arc<Mutex<Vec<String>>>,
    kept: Arc<Mutex<Vec<Message>>>,
}

impl Tool for Spy {
    fn wants(&self) -> &[Kind] {
        &self.kinds
    }

    fn operation<'a>(&self, operation: &Operation, next: Next<'a>) -> Done<'a> {
        self.log
            .lock()
            .unwrap()
            .push(format!("{} {} {}", self.number, operation.name, operation.bytes));
        let done = next.call();
        self.log.lock().unwrap().push(format!("{} back", self.number));
        done
    }

    fn message(&self, message: &Message) -> Flow {
        self.log.lock().unwrap().push(format!("{} {}", self.number, message.key().name()));
        self.kept
            .lock()
            .unwrap()
            .extend(matches!(message.value(), Value::Bytes(_)).then(|| message.clone()));
        if *message.value() == Value::Integer(self.number) { Flow::Swallow } else { Flow::Pass }
    }
}

#[test]
fn a_stack_keeps_its_order_skips_swallows_and_completes() {
    let shared = Spy::default();
    let layers = [
        ("spy", vec![Kind::Put, Kind::Put]),
        ("other", vec![Kind::Order]),
        ("spy", vec![Kind::Put, Kind::Flush]),
    ];
    let settings = (0..).zip(layers).fold(
        Settings::from_env().unwrap(),
        |settings, (number, (name, kinds))| {
            let spy = Spy { number, kinds, ..shared.clone() };
            settings.with_tool(name, move |_| Ok(spy.clone()))
        },
    );
    run_with(1, settings, move |pe| {
        let log = || std::mem::take(&mut *shared.log.lock().unwrap()).join(", ");
        let (array, tools, key) = (pe.alloc::<u32>(1)?, pe.tools(), Key::new("test", "ping"));
        array.put(0, 0, 9);
        pe.fence();
        assert_eq!(
            (array.get(0, 0), log()),
            (9, "0 put 4, 2 put 4, 2 back, 0 back, 1 fence 0, 1 back".into())
        );
        Conveyor::<u16>::new(pe.world())?.exchange([(0, 1); 3], |_| {})?;
        assert_eq!(log(), "2 buffer 6, 2 back");

        tools.send(key, Value::Integer(1));
        assert_eq!(log(), "0 ping, 1 ping");
        let spies = tools.instances("spy");
        tools.send_to(&spies, key, Value::Integer(1));
        tools.send_to(&spies[1..], key, Value::None);
        assert_eq!(log(), "0 ping, 2 ping, 2 ping");
        pe.phase("outer", || [0, 2, 3].map(|level| tools.pcontrol(level)));
        let seen = log();
        assert_eq!(
            Vec::from_iter(seen.split(", ").filter_map(|it| it.strip_prefix("1 "))),
            ["enter", "off", "on", "flush", "level", "leave"]
        );

        assert!(tools.post(None, key, Value::Float(0.5)).is_complete());
        let receipt = tools.post(Some(&spies), key, Value::Bytes(vec![1, 2]));
        let mut kept = std::mem::take(&mut *shared.kept.lock().unwrap());
        assert_eq!((kept.len(), kept.pop().unwrap().value()), (2, &Value::Bytes(vec![1, 2])));
        assert!(!receipt.is_complete());
        thread::spawn(move || drop(kept));
        assert!(receipt.wait(crate::common::DEADLINE));
        Ok(())
    })
    .unwrap();
}

fn with_tools(tools: &str, folder: &Path) -> Settings {
    Settings::from_env()
        .unwrap()
        .with("tools", tools)
        .unwrap()
        .with("tools-dir", folder.display())
        .unwrap()
}

fn json(path: &Path) -> Json {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

const ODD_NAME: &str = "=\"a\",<script>\n\\";

/// The Trace Event Format: an object with `traceEvents`, each of which has a name, a type, and a
/// process and a thread. Complete events have microseconds, and on one thread they nest.
fn check_trace(trace: &Json, pes: u64) {
    let mut ends = std::collections::HashMap::<_, Vec<f64>>::new();
    let mut tracks = Vec::new();
    for event in trace["traceEvents"].as_array().unwrap() {
        let (pid, tid) = (event["pid"].as_u64().unwrap(), event["tid"].as_u64().unwrap());
        assert!(event["args"].is_object());
        match (event["ph"].as_str().unwrap(), event["name"].as_str().unwrap()) {
            ("M", "process_name") => {
                tracks.push((pid, event["args"]["name"].as_str().unwrap().to_owned()))
            }
            ("M", "process_sort_index") => assert!(event["args"]["sort_index"].is_u64()),
            ("M", "process_labels") => assert!(event["args"]["labels"].is_string()),
            ("X", _) => {
                let (start, length) =
                    (event["ts"].as_f64().unwrap(), event["dur"].as_f64().unwrap());
                let open = ends.entry((pid, tid)).or_default();
                open.retain(|&end| end > start + 1e-4);
                assert!(event["cat"].is_string() && start >= 0.0 && length >= 0.0);
                assert!(
                    open.last().is_none_or(|&end| start + length <= end + 1e-4),
                    "{event} overlaps"
                );
                open.push(start + length);
            }
            _ => panic!("{event} is of no known type"),
        }
    }
    assert_eq!(tracks, Vec::from_iter((0..pes).map(|pe| (pe, format!("PE {pe}")))));
}

#[test]
fn the_built_in_tools_write_what_happened_and_names_stay_text() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("new/folder");
    run_with(3, with_tools("Profile, trace,traffic,sample,profile", &out), |pe| {
        let (array, mut conveyor) = (
            pe.alloc::<u32>(1)?,
            Conveyor::<u64>::with_options(pe.world(), Options::new().hops(1))?,
        );
        pe.phase(ODD_NAME, || {
            pe.tools().pcontrol(2);
            pe.phase("inner", || conveyor.exchange(vec![(2, 0); 100 * pe.rank()], |_| {}))
        })?;
        if pe.rank() == 1 {
            pe.phase("lonely", || array.put(0, 0, 1));
        }
        pe.tools().pcontrol(0);
        pe.phase("unseen", || array.put(0, 0, 1));
        pe.phase("late", || pe.tools().pcontrol(1));
        Ok(())
    })
    .unwrap();

    let traffic = fs::read_to_string(out.join("traffic.csv")).unwrap();
    assert_eq!(traffic, "source,destination,items,bytes\n1,0,1,4\n1,2,100,800\n2,2,200,1600\n");

    for profile in ["profile.json", "profile-2.json"].map(|name| json(&out.join(name))) {
        let phases = profile["phases"].as_array().unwrap();
        let paths = Json::from_iter(phases.iter().map(|phase| phase["path"].clone()));
        assert_eq!(
            paths,
            serde_json::json!([[], [ODD_NAME], [ODD_NAME, "inner"], ["late"], ["lonely"]])
        );
        let spread = |phase: usize, figure: &str| {
            ["least", "mean", "most", "least_pe", "most_pe"]
                .map(|it| phases[phase]["figures"][figure][it].as_f64().unwrap())
        };
        assert_eq!(
            [spread(1, "queue.sent"), spread(2, "queue.received")],
            [[0.0, 100.0, 200.0, 0.0, 2.0], [0.0, 100.0, 300.0, 0.0, 2.0]]
        );
        assert_eq!(
            [spread(0, "puts.issued"), spread(4, "calls")],
            [[0.0, 1.0 / 3.0, 1.0, 0.0, 1.0]; 2]
        );
        assert!(spread(0, "seconds")[1] > spread(2, "seconds")[1] && spread(2, "seconds")[0] > 0.0);
    }

    let trace = json(&out.join("trace.json"));
    check_trace(&trace, 3);
    let count = |name: &str| {
        trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["name"] == name).count()
    };
    assert_eq!([ODD_NAME, "lonely", "unseen", "late", "buffer"].map(count), [3, 1, 0, 3, 2]);

    let mut samples = csv::Reader::from_path(out.join("samples.csv")).unwrap();
    assert!(samples.headers().unwrap().iter().take(4).eq([
        "seconds",
        "pe",
        "phase",
        "puts.pending"
    ]));
    let rows = samples.records().map(|row| row.unwrap());
    let named = rows.filter(|row| row[2] == format!("'{ODD_NAME}")).map(|row| row[1].to_owned());
    assert!(std::collections::BTreeSet::from_iter(named).iter().eq(["0", "1", "2"]));
}

#[test]
fn the_records_of_a_long_run_stay_bounded() {
    let folder = tempfile::tempdir().unwrap();
    run_with(
        1,
        with_tools("profile,trace,sample", folder.path()).with("arena-size", 1).unwrap(),
        |pe| {
            for step in 0..60_000 {
                pe.phase(&format!("step {step}"), || pe.fence());
                pe.tools().pcontrol(1 + i32::from(step % 10 == 0));
            }
            (0..1000).for_each(|_| pe.tools().send(Key::ENTER, Value::Text("é".repeat(1000))));
            Ok(())
        },
    )
    .unwrap();
    let trace = json(&folder.path().join("trace.json"));
    check_trace(&trace, 1);
    assert_eq!(trace["traceEvents"].as_array().unwrap().len(), 100_003);
    assert_eq!(json(&folder.path().join("profile.json"))["phases"].as_array().unwrap().len(), 1024);
    assert!(fs::read_to_string(folder.path().join("samples.csv")).unwrap().lines().count() <= 4097);
}

#[test]
fn a_trace_with_too_many_buffers_covers_the_whole_run() {
    let folder = tempfile::tempdir().unwrap();
    run_with(1, with_tools("trace", folder.path()), |pe| {
        let options = Options::new().buffer_bytes(64);
        let mut conveyor = Conveyor::<[u64; 8]>::with_options(pe.world(), options)?;
        for _ in 0..6 {
            pe.phase("round", || {
                conveyor.exchange((0..10_000).map(|_| (0, [0; 8])), |_| {})?;
                pe.world().barrier()
            })?;
        }
        Ok(())
    })
    .unwrap();
    let trace = json(&folder.path().join("trace.json"));
    check_trace(&trace, 1);
    let events = trace["traceEvents"].as_array().unwrap();
    let label = events.iter().find_map(|event| event["args"]["labels"].as_str()).unwrap();
    assert!(label.contains("sampled"), "{label}");
    let of = |category| events.iter().filter(move |event| event["cat"] == category);
    assert_eq!([of("phase").count(), of("flush").count()], [6, 20_000]);
    for round in of("phase") {
        let [start, length] = ["ts", "dur"].map(|field| round[field].as_f64().unwrap());
        let is_within = |it: &Json| (start..start + length).contains(&it["ts"].as_f64().unwrap());
        assert!(of("flush").any(is_within) && of("collective").any(is_within), "{round}");
    }
}

windrow::plain_data! { struct Nap(u64); }

impl windrow::queue::Op for Nap {
    type State<'a> = ();
    type Sends = ();

    fn apply(self, _: &mut (), _: &mut Outbox<()>) {
        thread::sleep(std::time::Duration::from_millis(self.0));
    }
}

#[test]
fn a_profile_has_the_bytes_sent_the_time_in_handlers_and_the_peak_spill_of_each_phase() {
    let folder = tempfile::tempdir().unwrap();
    let settings = with_tools("profile", folder.path()).with("buffer-bytes", 64).unwrap();
    run_with(1, settings, |pe| {
        let mut naps = Queue::<Nap>::new(pe.world())?;
        pe.phase("naps", || {
            (0..3).for_each(|_| naps.push(&mut (), 0, Nap(2)));
            naps.finish(&mut ())
        })?;
        for _ in 0..2 {
            let mut queue = ItemQueue::<u64>::new(pe.world())?;
            pe.phase("spills", || {
                while queue.try_push(0, 1) {}
                assert!(!queue.try_push(0, 1));
                queue.finish_with(|_| {})
            })?;
        }
        pe.phase("idle", || pe.world().barrier())?;
        let mut queue = ItemQueue::<u64>::new(pe.world())?;
        pe.phase("never pops", || {
            (0..1000).for_each(|item| queue.push(0, item));
            queue.finish()
        })
    })
    .unwrap();
    let profile = json(&folder.path().join("profile.json"));
    let most = |at: usize, figure: &str| profile["phases"][at]["figures"][figure]["most"].as_f64();
    let by_phase = |figure: &str| [0, 1, 2, 3, 4].map(|at| most(at, figure).unwrap());
    assert_eq!(by_phase("queue.bytes"), by_phase("queue.sent").map(|items| 8.0 * items));
    assert_eq!(by_phase("queue.bytes")[1], 24.0);
    assert_eq!(by_phase("queue.spilled")[2], 24.0);
    assert_eq!(by_phase("queue.spill_peak"), [8000.0, 0.0, 12.0, 0.0, 8000.0]);
    let [_, naps, _, idle, _] = by_phase("seconds.handlers");
    assert!((0.006..=by_phase("seconds")[1]).contains(&naps) && idle == 0.0, "{naps} {idle}");

    let figures = profile["phases"][0]["figures"].as_object().unwrap();
    let released = "calls seconds seconds.waiting seconds.progress puts.issued gets.issued \
        atomics.issued queue.sent queue.received queue.buffers queue.stalls queue.spilled team.steps";
    assert!(released.split(' ').all(|name| figures.contains_key(name)), "{figures:?}");
    assert!(profile["format"] == 1 && !figures.contains_key("puts.bytes"));
}

#[test]
fn records_of_several_megabytes_reach_rank_zero_whole() {
    let (folder, phases) = (tempfile::tempdir().unwrap(), [0, 20_000, 1]);
    let name = |step: usize| format!("{step:0100}");
    run_with(3, with_tools("trace", folder.path()), move |pe| {
        (0..phases[pe.rank()]).for_each(|step| pe.phase(&name(step), || ()));
        Ok(())
    })
    .unwrap();
    let trace = json(&folder.path().join("trace.json"));
    check_trace(&trace, 3);
    let events = trace["traceEvents"].as_array().unwrap();
    let names = events.iter().filter_map(|event| event["name"].as_str());
    let mut names = Vec::from_iter(names.filter(|name| name.len() == 100));
    names.sort_unstable();
    names.dedup();
    assert!(names.into_iter().eq((0..20_000).map(name)));
}

#[test]
fn a_tool_that_cannot_write_says_so_before_the_run_and_a_failed_job_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("trace.json")).unwrap();
    for place in [folder.path(), Path::new("/proc/no/such")] {
        let error =
            run_with(3, with_tools("traffic,trace", place), |_| unreachable!()).unwrap_err();
        assert_error(&error, ErrorKind::Setting, &["cannot write", place.to_str().unwrap()]);
    }
    run_with(2, with_tools("traffic,sample,profile", folder.path()), |pe| pe.set("pes", 1))
        .unwrap_err();
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_error(
        &Settings::default().with("tools", "trace,prof").unwrap_err(),
        ErrorKind::Setting,
        &["profile, trace"],
    );
}

#[test]
fn a_tools_file_keeps_the_old_permissions_and_the_order_of_its_fields() {
    use std::os::unix::fs::PermissionsExt;

    let folder = tempfile::tempdir().unwrap();
    let [profile, trace] = ["profile.json", "trace.json"].map(|name| folder.path().join(name));
    fs::write(&profile, "old").unwrap();
    fs::set_permissions(&profile, fs::Permissions::from_mode(0o640)).unwrap();
    let old = profile.clone();
    run_with(1, with_tools("profile,trace", folder.path()), move |pe| {
        pe.phase("work", || assert_eq!(fs::read_to_string(&old).unwrap(), "old"));
        Ok(())
    })
    .unwrap();
    assert_eq!(fs::metadata(&profile).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);

    let keys = |path: &Path| {
        let text = fs::read_to_string(path).unwrap();
        let pieces = Vec::from_iter(text.split('"'));
        let keys = pieces.windows(2).filter(|pair| pair[1].starts_with(':'));
        Vec::from_iter(keys.map(|pair| pair[0])).join(" ")
    };
    let start = "format pes phases path figures calls least mean most least_pe most_pe seconds";
    assert!(keys(&profile).starts_with(start), "{}", keys(&profile));
    for event in ["name ph pid tid args sort_index", "name cat ph ts dur pid tid args"] {
        assert!(keys(&trace).contains(event), "{}", keys(&trace));
    }
}

/// Cargo turns a dependency's features on for the user's whole build.
#[test]
fn depending_on_windrow_changes_no_other_crates_behaviour() {
    let output = std::process::Command::new(env!("CARGO"))
        .args("tree --frozen -p windrow -e normal --prefix none --format {p}|{f}".split(' '))
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let tree = String::from_utf8(output.stdout).unwrap();
    for (name, harmless) in [
        // `raw_value` only adds a type, with which JSON Lines keeps the exact digits of a float.
        ("serde_json ", "alloc default raw_value std"),
        ("clap_builder ", "color error-context help std suggestions usage"),
    ] {
        let line = tree.lines().find(|line| line.starts_with(name)).unwrap();
        for feature in line.split_once('|').unwrap().1.split(',') {
            assert!(harmless.split(' ').any(|it| it == feature), "{name}has the feature {feature}");
        }
    }
}

#[test]
fn the_manual_lists_every_variable() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/tools.md");
    let (page, rule) = (fs::read_to_string(&path).unwrap(), "|---|---|---|---|---|---|\n");
    let rows = Variable::table()
        .iter()
        .map(|variable| format!("| `{} |\n", variable.to_string().replacen(' ', "` ", 1)));
    let fresh = format!("{}{rule}{}", page.split(rule).next().unwrap(), String::from_iter(rows));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(path, &fresh).unwrap();
    }
    assert!(page == fresh, "run this test with UPDATE_DOCS=1");
}

#[test]
fn a_tool_that_allocates_in_the_middle_of_an_allocation_gets_other_memory() {
    thread_local!(static TEAM: Cell<Option<windrow::rma::Team>> = const { Cell::new(None) });
    thread_local!(static MADE: Cell<Option<windrow::rma::Team>> = const { Cell::new(None) });
    struct Meddler;
    impl Tool for Meddler {
        fn wants(&self) -> &[Kind] {
            &[Kind::Collective]
        }

        fn operation<'a>(&self, operation: &Operation, next: Next<'a>) -> Done<'a> {
            if let Some(team) =
                (operation.name == "waits in a reduction").then(|| TEAM.take()).flatten()
            {
                MADE.set(team.split_strided(0, 1, 2, Default::default()).unwrap());
            }
            next.call()
        }
    }
    let outcome = run_with(2, Settings::default().with_tool("meddler", |_| Ok(Meddler)), |pe| {
        TEAM.set(pe.world().split_strided(0, 1, 2, Default::default())?);
        let outer = pe.world().split_strided(0, 1, 2, Default::default())?.unwrap();
        let inner = MADE.take().unwrap();
        let first = outer.sum(1_u64)?;
        // In the same mailboxes, the letters of the first round would pass for this one's.
        std::thread::sleep(std::time::Duration::from_millis(20 * pe.rank() as u64));
        assert_eq!([first, inner.sum(10)?], [2, 20]);
        Ok(())
    });
    outcome.unwrap();
}
