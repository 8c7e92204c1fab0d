//! The part of libfabric's interface that Windrow uses, as of version 1.15 and ABI 1.3.
//!
//! Most of libfabric's functions are inline in C, and call through the tables that are declared
//! here.
#![allow(non_camel_case_types, dead_code)]

use std::ffi::{c_char, c_int, c_void};

use libc::iovec;

use crate::fabric::foreign::c_declarations;

type Pointer = *mut c_void;
/// An entry of a table that Windrow does not call.
type Unused = *const c_void;

c_declarations! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_REMOTE_CQ_DATA: u64 = 1 << 17;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_INJECT_COMPLETE: u64 = 1 << 26;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_REMOTE_COMM: u64 = 1 << 52;
    const FI_PROV_ATTR_ONLY: u64 = 1 << 54;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_RX_CQ_DATA: u64 = 1 << 56;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_MR_BASIC: c_int = 1;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_SOCKADDR: u32 = 1;
    const FI_SOCKADDR_IN6: u32 = 3;
    const FI_ADDR_STR: u32 = 9;
    const FI_LINK_DOWN: c_int = 1;
    const FI_EP_RDM: c_int = 3;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_PROGRESS_MANUAL: c_int = 2;
    const FI_RM_ENABLED: c_int = 2;
    const FI_AV_TABLE: c_int = 2;
    const FI_CQ_FORMAT_DATA: c_int = 3;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_SET: c_int = 2;
    const FI_WAIT_FD: c_int = 3;
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;
    const FI_EAGAIN: isize = 11;
    const FI_EAVAIL: isize = 259;

    #[prefix] struct fi_tx_attr { caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, inject_size: usize, size: usize }
    #[prefix] struct fi_rx_attr { caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, total_buffered_recv: usize, size: usize }
    #[prefix] struct fi_ep_attr { kind as "type": c_int, protocol: u32, protocol_version: u32, max_msg_size: usize }
    #[prefix] struct fi_domain_attr {
        domain: Pointer, name: *mut c_char, threading: c_int, control_progress: c_int,
        data_progress: c_int, resource_mgmt: c_int, av_type: c_int, mr_mode: c_int,
        mr_key_size: usize, cq_data_size: usize,
    }
    #[prefix] struct fi_fabric_attr { fabric: Pointer, name: *mut c_char, prov_name: *mut c_char }
    // libfabric allocates every attribute struct of an `fi_info`, and Windrow frees none.
    #[prefix] struct fi_info {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize,
        dest_addrlen: usize, src_addr: Pointer, dest_addr: Pointer, handle: Pointer,
        tx_attr: &'static mut fi_tx_attr, rx_attr: &'static mut fi_rx_attr, ep_attr: &'static mut fi_ep_attr,
        domain_attr: &'static mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr, nic: *const fid_nic,
    }
    #[prefix] struct fid_nic { fid: fid, device_attr: Pointer, bus_attr: Pointer, link_attr: *const fi_link_attr }
    #[prefix] struct fi_link_attr { address: *mut c_char, mtu: usize, speed: usize, state: c_int }

    #[whole] struct fid { fclass: usize, context: Pointer, ops: *const fi_ops }
    #[prefix] struct fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Pointer) -> c_int,
    }

    #[prefix] struct fid_fabric { fid: fid, ops: *const fi_ops_fabric }
    #[prefix] struct fi_ops_fabric {
        size: usize,
        domain: unsafe extern "C" fn(*mut fid_fabric, *mut fi_info, *mut *mut fid_domain, Pointer) -> c_int,
        passive_ep: Unused, eq_open: Unused,
        wait_open: unsafe extern "C" fn(*mut fid_fabric, *mut fi_wait_attr, *mut *mut fid_wait) -> c_int,
        trywait: unsafe extern "C" fn(*mut fid_fabric, *mut *mut fid, c_int) -> c_int,
    }

    #[whole] struct fi_wait_attr { wait_obj: c_int, flags: u64 }
    #[prefix] struct fid_wait { fid: fid, ops: *const fi_ops_wait }
    #[prefix] struct fi_ops_wait { size: usize, wait: unsafe extern "C" fn(*mut fid_wait, c_int) -> c_int }

    #[prefix] struct fid_domain { fid: fid, ops: *const fi_ops_domain, mr: *const fi_ops_mr }
    #[prefix] struct fi_ops_domain {
        size: usize,
        av_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_av_attr, *mut *mut fid_av, Pointer) -> c_int,
        cq_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_cq_attr, *mut *mut fid_cq, Pointer) -> c_int,
        endpoint: unsafe extern "C" fn(*mut fid_domain, *mut fi_info, *mut *mut fid_ep, Pointer) -> c_int,
    }

    #[prefix] struct fid_mr { fid: fid, mem_desc: Pointer, key: u64 }
    #[prefix] struct fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, *const c_void, usize, u64, u64, u64, u64, *mut *mut fid_mr, Pointer) -> c_int,
    }

    #[whole] struct fi_av_attr {
        kind as "type": c_int, rx_ctx_bits: c_int, count: usize, ep_per_node: usize,
        name: *const c_char, map_addr: Pointer, flags: u64,
    }
    #[prefix] struct fid_av { fid: fid, ops: *const fi_ops_av }
    #[prefix] struct fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const c_void, usize, *mut u64, u64, Pointer) -> c_int,
    }

    #[whole] struct fi_context2 { internal: [usize; 8] }
    #[whole] struct fi_cq_attr {
        size: usize, flags: u64, format: c_int, wait_obj: c_int, signaling_vector: c_int,
        wait_cond: c_int, wait_set: *mut fid_wait,
    }
    #[whole] struct fi_cq_data_entry { op_context: Pointer, flags: u64, len: usize, buf: Pointer, data: u64 }
    #[prefix] struct fi_cq_err_entry {
        op_context: Pointer, flags: u64, len: usize, buf: Pointer, data: u64, tag: u64, olen: usize,
        err: c_int,
    }
    #[prefix] struct fid_cq { fid: fid, ops: *const fi_ops_cq }
    #[prefix] struct fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_data_entry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
    }

    #[prefix] struct fid_ep { fid: fid, ops: Unused, cm: *const fi_ops_cm, msg: *const fi_ops_msg, rma: *const fi_ops_rma }
    #[prefix] struct fi_ops_cm {
        size: usize, setname: Unused,
        getname: unsafe extern "C" fn(*mut fid, Pointer, *mut usize) -> c_int,
    }
    #[whole] struct fi_msg { msg_iov: *const iovec, desc: *mut Pointer, iov_count: usize, addr: u64, context: Pointer, data: u64 }
    #[prefix] struct fi_ops_msg {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, Pointer, usize, Pointer, u64, Pointer) -> isize,
        recvv: Unused, recvmsg: Unused, send: Unused, sendv: Unused,
        sendmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg, u64) -> isize,
        inject: unsafe extern "C" fn(*mut fid_ep, *const c_void, usize, u64) -> isize,
    }
    #[whole] struct fi_rma_iov { addr: u64, len: usize, key: u64 }
    #[whole] struct fi_msg_rma {
        msg_iov: *const iovec, desc: *mut Pointer, iov_count: usize, addr: u64,
        rma_iov: *const fi_rma_iov, rma_iov_count: usize, context: Pointer, data: u64,
    }
    #[prefix] struct fi_ops_rma {
        size: usize, read: Unused, readv: Unused,
        readmsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
        write: Unused, writev: Unused,
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
}

#[test]
fn the_declarations_match_the_installed_headers() {
    let headers = ["rdma/fabric.h", "rdma/fi_cm.h", "rdma/fi_rma.h", "rdma/fi_errno.h"];
    crate::fabric::foreign::check_claims(&headers, &[], claims());
}
