//! The kernels, through the command line.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::command::{shared_data, windrow};

/// Runs all modes, checks that they verify and agree, and returns their result.
fn result(words: &str, paths: &[&Path]) -> Value {
    let rows = windrow(&format!("{words} --json --repeat 1"), paths).rows();
    let modes =
        &["conveyor", "direct", "queue", "combine"][..3 + usize::from(words.starts_with("hist"))];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row["mode"].clone())), modes);
    assert!(rows.iter().all(|row| row["verified"] == true && row["result"] == rows[0]["result"]));
    rows[0]["result"].clone()
}

fn shapes() -> impl Iterator<Item = String> {
    [1, 2, 3, 7, 16]
        .into_iter()
        .flat_map(|pes| (1..=3).map(move |hops| format!("--pes {pes} --hops {hops}")))
}

fn numbers(path: &Path) -> Vec<Vec<u64>> {
    let fields = |line: &str| line.split(['\t', ' ']).map(|field| field.parse().unwrap()).collect();
    fs::read_to_string(path)
        .unwrap()
        .lines()
        .filter(|line| !line.starts_with('%'))
        .map(fields)
        .collect()
}

fn save(folder: &Path, (rows, columns): (u64, u64), entries: &[[u64; 2]]) -> PathBuf {
    let lines = String::from_iter(entries.iter().map(|[row, column]| format!("{row} {column}\n")));
    let (path, count) = (folder.join("input.mtx"), entries.len());
    let banner = "%%MatrixMarket matrix coordinate pattern general";
    fs::write(&path, format!("{banner}\n{rows} {columns} {count}\n{lines}")).unwrap();
    path
}

/// Checks the output of toposort against the definition.
fn assert_triangular(entries: &[[u64; 2]], size: u64, output: &Path) {
    let lines = numbers(output);
    assert!(lines.iter().map(|line| line[0]).eq(1..=size));
    for field in [1, 2] {
        assert!(BTreeSet::from_iter(lines.iter().map(|line| line[field])).into_iter().eq(1..=size));
    }
    let moved = entries
        .iter()
        .map(|&[row, column]| (lines[row as usize - 1][1], lines[column as usize - 1][2]));
    assert!(moved.clone().all(|(row, column)| row <= column));
    assert_eq!(moved.filter(|(row, column)| row == column).count() as u64, size);
}

#[test]
fn real_matrices_give_the_expected_counts_on_every_shape() {
    let Some(data) = shared_data() else { return };
    let expected = fs::read_to_string(data.join("EXPECTED_KERNELS.tsv")).unwrap();
    assert!(expected.lines().count() > 10);
    for line in expected.lines().skip(1) {
        let fields = Vec::from_iter(line.split('\t'));
        let (file, [total, max, sum]) =
            (data.join(fields[0]), [1, 2, 3].map(|n| fields[n].parse::<u64>().unwrap()));
        for shape in shapes() {
            let histogram = result(&format!("histogram {shape} -f {{}}"), &[&file]);
            assert_eq!(histogram, json!({"total": total, "max": max}), "{line} {shape}");
            let gather = result(&format!("index-gather {shape} -f {{}}"), &[&file]);
            assert_eq!(gather, json!({"sum": sum}), "{line} {shape}");
        }
    }
}

#[test]
fn a_real_matrix_is_sorted_on_every_shape_however_it_is_shuffled() {
    let Some(data) = shared_data() else { return };
    let (folder, original) = (tempfile::tempdir().unwrap(), data.join("bale_toposort_input.mm"));
    let entries = Vec::from_iter(numbers(&original)[1..].iter().map(|line| [line[0], line[1]]));
    let [rows, columns] = [1, 2].map(|seed| {
        let mut order = Vec::from_iter(1..=1000);
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        order
    });
    let mixed = Vec::from_iter(
        entries.iter().map(|&[row, column]| [rows[row as usize - 1], columns[column as usize - 1]]),
    );
    let (shuffled, output) = (save(folder.path(), (1000, 1000), &mixed), folder.path().join("out"));
    let expected = result("toposort --pes 1 -f {}", &[&original]);
    for (file, entries) in [(&original, &entries), (&shuffled, &mixed)] {
        for (shape, mode) in
            shapes().flat_map(|shape| ["conveyor", "direct", "queue"].map(|it| (shape.clone(), it)))
        {
            let words =
                format!("toposort {shape} --mode {mode} --repeat 1 --json -f {{}} --output {{}}");
            assert_eq!(windrow(&words, &[file, &output]).rows()[0]["result"], expected);
            assert_triangular(entries, 1000, &output);
            fs::remove_file(&output).unwrap();
        }
    }
}

#[test]
fn generated_input_verifies_on_one_pe_and_on_uneven_nodes() {
    for (pes, hops) in [1, 5].into_iter().flat_map(|pes| (1..=3).map(move |hops| (pes, hops))) {
        let shape = format!("--pes {pes} --pes-per-node 2 --hops {hops} --buffer-bytes 200");
        for count in [0, 1, 600 / pes] {
            assert_eq!(
                result(&format!("histogram {shape} -n {count} -T 7"), &[])["total"],
                count * pes
            );
            assert_eq!(result(&format!("toposort {shape} -n {count}"), &[])["rows"], count * pes);
            let sum = result(&format!("index-gather {shape} -n {count} -T 7"), &[])["sum"].as_u64();
            assert!(sum.unwrap() <= count * pes * (7 * pes - 1));
        }
    }
}

#[test]
fn skewed_targets_follow_zipf_and_combine_into_few_bytes() {
    let rows =
        windrow("histogram --pes 2 -n 200K -T 500K --skew 1.2 --repeat 1 --json", &[]).rows();
    let share = 1.0 / (1..=1_000_000).map(|rank| f64::from(rank).powf(-1.2)).sum::<f64>();
    assert!((rows[0]["result"]["max"].as_f64().unwrap() / 400_000.0 / share - 1.0).abs() < 0.02);
    let bytes = Vec::from_iter(rows.iter().map(|row| row["sent_bytes"].as_u64()));
    assert!(bytes[0] >= Some(3_200_000) && bytes[1].is_none() && bytes[3] < Some(3_200_000 / 3));
    assert_eq!(result("histogram --pes 2 -n 100 --skew 100", &[])["max"], 200);
    windrow("toposort --mode combine", &[]).assert_failure(2, &["toposort has no combine mode"]);
}

#[test]
fn scatter_stores_the_same_table_in_every_mode_at_any_item_size() {
    let checksum = |options: &str, bytes: u64| {
        let rows =
            windrow(&format!("scatter {options} --item-bytes {bytes} --repeat 1 --json"), &[])
                .rows();
        let modes = Vec::from_iter(rows.iter().map(|row| row["mode"].clone()));
        assert_eq!(modes, ["conveyor", "direct", "direct-nbi", "queue"]);
        for row in &rows {
            assert!(row["verified"] == true && row["item_bytes"] == bytes, "{row}");
            assert_eq!(row["result"], rows[0]["result"]);
        }
        rows[0]["result"]["checksum"].as_u64().unwrap()
    };
    let mut checksums = BTreeSet::new();
    for bytes in (3..=16).map(|power| 1 << power).chain([24, 1000, 65_528]) {
        let shapes = ["--hops 1", "--hops 3 --buffer-bytes 200", "--fabric sim --hops 2"];
        let all = shapes.map(|shape| checksum(&format!("--pes 3 -n 40 {shape}"), bytes));
        assert!(all == [all[0]; 3] && checksums.insert(all[0]), "{bytes}: {all:?}");
    }
    for other in ["--pes 3 -n 40 --seed 2", "--pes 3 -n 40 --skew 100", "--pes 1 -n 1"] {
        assert!(checksums.insert(checksum(other, 8)), "{other}");
    }
    assert_eq!(checksum("--pes 2 -n 0", 8), 0);
    windrow("scatter --pes 2 -n 1T", &[]).assert_failure(1, &["share of memory"]);
}

#[test]
fn help_names_only_the_modes_that_a_kernel_has() {
    let help = |kernel: &str| windrow(&format!("{kernel} --help"), &[]).out;
    assert!(help("bfs").contains("[default: conveyor]") && !help("bfs").contains("direct-nbi"));
    assert!(help("scatter").contains("direct-nbi") && !help("scatter").contains("--file"));
}

#[test]
fn the_simulator_verifies_counts_and_claims_no_time() {
    for kernel in ["histogram -T 9", "index-gather -T 9", "toposort"] {
        let job = format!("{kernel} --fabric sim --pes 70 --pes-per-node 8 --hops 3 -n 30 --json");
        let rows = |seed: u64| windrow(&format!("{job} --sim-seed {seed}"), &[]).rows();
        let first = rows(1);
        for row in &first {
            assert!(row["verified"] == true && row["fabric"] == "sim" && row["seconds"].is_null());
            assert!(row["network_bytes"].as_u64() > Some(0), "{row}");
        }
        assert!(first == rows(1) && first != rows(2));
    }
    let killed =
        windrow("histogram --fabric sim --pes 5 -n 9 --sim-fault kill:3:40 --sim-seed 6", &[]);
    killed.assert_failure(1, &["PE 3: was killed", "(sim-seed 6)"]);
    windrow("histogram --fabric sim --pes 20000", &[]).assert_failure(1, &["up to 16384 PEs"]);
    windrow("histogram --pes 5000", &[]).assert_failure(2, &["up to 4096 on one machine"]);
    windrow("run -n 2 --fabric sim true", &[]).assert_failure(2, &["one process"]);
}

#[test]
fn info_gives_the_shapes_of_a_job_of_any_size() {
    let outcome = windrow("info --pes 65536 --pes-per-node 32 --memory-budget 4000000", &[]);
    let rows = Vec::from_iter(outcome.out.lines().rev().skip(2).take(3));
    let words = Vec::from_iter(rows[0].split_whitespace());
    assert_eq!((&words[..3], words.last()), (&["3", "32", "128"][..], Some(&"auto")), "{rows:?}");
    assert!(rows[2].contains("memory budget") && !rows[1].contains("auto"), "{rows:?}");
}

#[test]
fn json_has_the_promised_fields() {
    let mut row = windrow("histogram --pes 2 --hops 2 -n 5K -T 1 --mode conveyor --json", &[])
        .rows()
        .remove(0);
    let [seconds, rate] =
        ["seconds", "items_per_second"].map(|name| row[name].take().as_f64().unwrap());
    assert!((seconds * rate - 10_000.0).abs() < 1e-6);
    assert!(
        row["result"]["max"].take().as_u64().unwrap() >= 5000 && row["fabric"].take().is_string()
    );
    // On two hops, an item crosses the first with its tag.
    assert!((200_000..201_000).contains(&row["sent_bytes"].take().as_u64().unwrap()));
    assert!(row["fill"].take().as_f64().is_some_and(|fill| fill > 0.1 && fill < 1.0));
    assert!(["memory_bytes", "buffers"].iter().all(|&name| row[name].take().as_u64() > Some(0)));
    let expected = json!({
        "links": 3, "memory_bytes": null, "buffers": null, "fill": null, "sent_bytes": null,
        "network_messages": null, "network_bytes": null,
        "format": 1, "kernel": "histogram", "mode": "conveyor", "pes": 2, "fabric": null, "hops": 2,
        "provider": null, "items": 10_000, "reduced": false, "item_bytes": 8, "seconds": null, "items_per_second": null,
        "verified": true, "result": {"total": 10_000, "max": null},
    });
    assert_eq!(row, expected);
}

#[test]
fn sort_orders_its_elements_on_any_number_of_pes() {
    for words in
        ["--pes 1 -n 600", "--pes 3 -n 200 --skew 1.5", "--pes 5 -n 120 --hops 2 --skew 50"]
    {
        let outcome = windrow(&format!("sort {words} --repeat 1 --output -"), &[]);
        let fields = |line: &str| {
            line.split_once('\t').map(|(key, at)| [key, at].map(|it| it.parse::<u64>().unwrap()))
        };
        let mut elements = Vec::from_iter(outcome.out.lines().filter_map(fields));
        assert!(outcome.status == Some(0) && elements.is_sorted_by_key(|it| it[0]), "{outcome:?}");
        elements.sort_by_key(|it| it[1]);
        assert!(elements.iter().map(|it| it[1]).eq(0..600));
    }
    assert_eq!(windrow("sort --pes 3 -n 0 --json", &[]).rows()[0]["result"]["checksum"], 0);
    windrow("sort --pes 2 -n 1T", &[]).assert_failure(1, &["share of memory"]);
}

#[test]
fn json_fields_keep_their_order() {
    // The keys of the first line, nested ones too.
    let keys = |command: &str| {
        let out = windrow(command, &[]).out;
        let pieces = Vec::from_iter(out.lines().next().unwrap().split('"'));
        let keys = pieces.windows(2).filter(|pair| pair[1].starts_with(':'));
        Vec::from_iter(keys.map(|pair| pair[0])).join(" ")
    };
    let usual = "format kernel mode pes fabric provider hops items reduced item_bytes links \
        memory_bytes buffers fill sent_bytes network_messages network_bytes seconds \
        items_per_second verified result total max";
    let command = "histogram --pes 2 -n 100 --mode conveyor --json";
    assert_eq!(keys(command), usual);
    let in_sweep = keys(&format!("{command} --pace 1"));
    assert_eq!(in_sweep, format!("{usual} runs buffer_bytes traffic nodes host"));
}

#[test]
fn help_is_wrapped_at_100_columns_without_a_terminal() {
    for command in ["--help", "histogram -h", "sweep --help"] {
        let help = windrow(command, &[]).out;
        let widest = help.lines().map(|line| line.chars().count()).max().unwrap();
        assert!((80..=100).contains(&widest) && !help.contains('\x1b'), "{help}");
    }
}

#[test]
fn the_table_has_both_modes_and_their_ratio() {
    let table = windrow("index-gather --pes 2 -n 1000", &[]).out;
    assert!(
        ["\nconveyor ", "\ndirect ", "x the rate of direct"].iter().all(|it| table.contains(it)),
        "{table}"
    );
}

#[test]
fn outputs_are_in_the_numbering_of_the_input() {
    let folder = tempfile::tempdir().unwrap();
    let (file, output) =
        (save(folder.path(), (3, 4), &[[1, 2], [3, 2], [3, 4], [3, 2]]), folder.path().join("out"));
    for (kernel, text) in
        [("histogram", "1\t0\n2\t2\n3\t0\n4\t1\n"), ("index-gather", "1\t2\n2\t0\n3\t3\n")]
    {
        result(&format!("{kernel} --pes 5 -f {{}} --output {{}}"), &[&file, &output]);
        assert_eq!(fs::read_to_string(&output).unwrap(), text);
    }
    result("histogram --pes 3 -n 1000 -T 100K --output {}", &[&output]);
    let lines = numbers(&output);
    assert!(lines.iter().map(|line| line[0]).eq(0..300_000));
    assert_eq!(lines.iter().map(|line| line[1]).sum::<u64>(), 3000);
}

#[test]
fn an_output_never_destroys_what_it_should_not() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (save(folder.path(), (1, 2), &[[1, 2]]), folder.path().join("link"));
    std::os::unix::fs::symlink("nowhere", &link).unwrap();
    let words = "histogram --pes 2 -f {} --output {}";
    for (output, cause) in
        [(&file, "the input"), (&link, "not there"), (&folder.path().join("new/"), "not there")]
    {
        windrow(words, &[&file, output]).assert_failure(1, &["cannot write", cause]);
    }
    for output in ["-", "/dev/stdout"] {
        let text = windrow(words, &[&file, Path::new(output)]).out;
        assert!(text.starts_with("1\t0\n2\t1\nhistogram:"), "{text}");
    }
}

#[test]
fn a_matrix_with_no_triangular_form_is_refused_and_leaves_no_output() {
    let cases: [(_, &[[u64; 2]], _); 4] = [
        ((2, 3), &[[1, 1], [2, 2]], "not square"),
        ((3, 3), &[[1, 1]], "cannot fill 3 rows"),
        ((3, 3), &[[1, 1], [1, 2], [2, 1], [2, 2], [3, 3]], "2 of 3 columns are left"),
        ((3, 3), &[[1, 1], [2, 1], [3, 2], [3, 3]], "2 of 3 columns are left"),
    ];
    for ((size, entries, words), mode) in
        cases.into_iter().flat_map(|it| [(it, "conveyor"), (it, "direct"), (it, "queue")])
    {
        let folder = tempfile::tempdir().unwrap();
        let (file, output) = (save(folder.path(), size, entries), folder.path().join("out"));
        fs::write(&output, "kept").unwrap();
        let outcome = windrow(
            &format!("toposort --pes 3 --mode {mode} -f {{}} --output {{}}"),
            &[&file, &output],
        );
        outcome.assert_failure(1, &["input.mtx", "no triangular form", words]);
        assert_eq!(
            (outcome.out.as_str(), fs::read_to_string(&output).unwrap().as_str()),
            ("", "kept")
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}

#[test]
fn a_wrong_command_line_exits_with_2_and_other_failures_with_1() {
    for words in [
        "histogram --hops 4",
        "histogram --pes 0",
        "toposort -z 0",
        "histogram -T 0",
        "index-gather --mode none",
        "run -n 2",
        "shuffle",
        "scatter --item-bytes 12",
        "scatter --item-bytes 128KiB",
        "scatter -f x",
        "histogram --json --output -",
        "histogram --json --output /dev/stdout",
        "bfs --loops leaf",
        "pagerank --graph rmat --stars 2,3",
        "triangles --graph kronecker -n 9",
    ] {
        assert_eq!(windrow(words, &[]).status, Some(2), "{words}");
    }
    windrow("histogram --pes 3 -n 1E", &[]).assert_failure(1, &["share of memory"]);
    windrow("toposort --pes 3 -n 1T", &[]).assert_failure(1, &["share of memory"]);
    windrow("histogram --pes 3 -f /no/such", &[]).assert_failure(1, &["/no/such: No such file"]);
    windrow("histogram --pes 3 --output /no/such", &[])
        .assert_failure(1, &["cannot write /no/such"]);
    windrow("histogram --pes 3 --symmetric-size 1K", &[])
        .assert_failure(1, &["SHMEM_SYMMETRIC_SIZE"]);
}

#[test]
fn rma_verifies_each_combination_that_makes_sense() {
    let options = "--context default,private,serialized,shared --threads 1,2 --hint none,batch";
    let words = format!(
        "rma --pes 2 --op put,get,fetch-add,barrier --item-bytes 16 {options} --repeat 1 --json"
    );
    let rows = windrow(&words, &[]).rows();
    assert_eq!(rows.len(), 3 * 7 * 2 + 1);
    assert!(
        rows.iter()
            .all(|row| row["verified"] == true && row["items_per_second"].as_f64() > Some(0.0))
    );
    windrow("rma --context default --threads 2 --op put", &[]).assert_failure(2, &["one thread"]);
}
