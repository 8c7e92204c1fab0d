//! One path that names a different file on each PE, as it may on the local disks of a cluster.

use std::fs;
use std::path::Path;

use crate::command::{Running, WINDROW, command};
use crate::processes::launch;

#[test]
fn a_kernel_reads_the_file_of_pe_0_and_warns_if_a_copy_differs() {
    let path = String::from_iter((10..50).map(|from| format!("{from} {}\n", from + 1)));
    for (copy, is_warned) in [
        (Some(path.clone()), false),
        (None, false),
        (Some(path.replace("44 45", "44 10")), true),
        (Some(path.replace("44 45\n", "")), true),
    ] {
        let nodes = tempfile::tempdir().unwrap();
        for (rank, text) in [("0", Some(&path)), ("1", copy.as_ref())] {
            let folder = nodes.path().join(rank);
            fs::create_dir(&folder).unwrap();
            text.inspect(|text| fs::write(folder.join("g.txt"), text).unwrap());
        }
        let script = r#"cd $PMI_RANK; exec "$0" bfs -f g.txt --source 10 --repeat 1 --json"#;
        let mut job = command("run -n 2 sh -c {} {}", &[Path::new(script), Path::new(WINDROW)]);
        let mut outcome = Running::start(job.current_dir(nodes.path())).finish();
        if is_warned {
            outcome.assert_failure(0, &["warning: g.txt: PE 0 and PE 1 have different files"]);
            outcome.err.clear();
        }
        assert_eq!(outcome.rows()[0]["result"]["reached"], 41);
    }
}

#[test]
fn the_lines_are_those_of_pe_0_whichever_byte_of_a_copy_differs() {
    let outcome = launch(|pe| {
        const TEXT: &[u8] = b"one\r\ntwo\n\na longer\rfour\n5\nlast";
        let (node, world) = (tempfile::tempdir()?, pe.world());
        std::env::set_current_dir(&node)?;
        for at in 0..TEXT.len() {
            for (stale, byte) in [(1, b'?'), (1, b'\n'), (2, b'?'), (2, b'\n')] {
                let (mut own, mut lines) = (TEXT.to_vec(), Vec::new());
                if pe.rank() == stale {
                    own[at] = byte;
                }
                fs::write("text", own)?;
                windrow::read_lines(world, &["text"], |line| {
                    lines.extend(line.iter().chain(b"|"));
                    Ok(())
                })?;
                assert_eq!(world.collect::<u8>(&lines)?, b"one|two||a longer|four|5|last|");
                // True copies are still read in parallel.
                assert!(TEXT[at] != byte || !lines.is_empty());
            }
        }
        Ok(())
    });
    assert_eq!(outcome.status, Some(0), "{outcome:?}");
}
