/* A libfabric.so.1 that adds the provider named by $STAND_IN, efa, cxi or opx, on four cards.
 *
 * The traffic goes over TCP on loopback, through the real library at the path REAL. The attributes and
 * the quirks follow the provider's manual and source. What the provider is asked for is appended to the
 * file $STAND_IN_LOG, if that is set, and a call that the provider forbids aborts the process. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#define HUGE_PAGE (2ul << 20)

static const struct provider {
  const char *name, *card_format;
  uint32_t version;
  int mr_mode;
  uint64_t mode;
  size_t inject_size;
} providers[] = {
    {"efa", "rdmap%d-rdm", FI_VERSION(1, 22), FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY, 0, 128},
    {"cxi", "cxi%d", FI_VERSION(1, 15), FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT, 0, 128},
    {"opx", "hfi1_%d", FI_VERSION(1, 22), 0, FI_CONTEXT2, 64},
}, *provider;

static int (*real_getinfo)(uint32_t, const char *, const char *, uint64_t, const struct fi_info *,
                           struct fi_info **);
static struct fi_info *(*real_dupinfo)(const struct fi_info *);
static int (*real_fabric)(struct fi_fabric_attr *, struct fid_fabric **, void *);

/* The real provider's description and functions. */
static struct fi_info *tcp;
static struct fi_ops_fabric tcp_fabric;
static struct fi_ops_domain tcp_domain;
static struct fi_ops_mr tcp_mr;
static struct fi_ops_av tcp_av;
static struct fi_ops_msg tcp_msg;
static struct fi_ops_rma tcp_rma;

static int log_file = -1, has_shm;

#define IS(wanted) (strcmp(provider->name, wanted) == 0)
#define LOG(...) dprintf(log_file, __VA_ARGS__)
#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s requires %s\n", provider->name, #condition), abort()))
/* Saves an object's table of functions, and gives the object a copy that can be changed. */
#define TAKE_OVER(table, saved) (saved = *(table), (table) = memcpy(malloc(sizeof saved), &saved, sizeof saved))

__attribute__((constructor)) static void load(void) {
  void *real = dlopen(REAL, RTLD_NOW);
  real_getinfo = dlvsym(real, "fi_getinfo", "FABRIC_1.3");
  real_dupinfo = dlvsym(real, "fi_dupinfo", "FABRIC_1.3");
  real_fabric = dlvsym(real, "fi_fabric", "FABRIC_1.1");
  for (provider = providers; !IS(getenv("STAND_IN"));) provider++;
  if (getenv("STAND_IN_LOG")) log_file = open(getenv("STAND_IN_LOG"), O_WRONLY | O_APPEND | O_CREAT, 0600);
}

/* opx keeps an operation's state in the caller's context. */
static void use_context(void *context) {
  if (provider->mode & FI_CONTEXT2) memset(context, 0xa5, sizeof(struct fi_context2));
}

static ssize_t send_message(struct fid_ep *ep, const struct fi_msg *message, uint64_t flags) {
  use_context(message->context);
  return tcp_msg.sendmsg(ep, message, flags);
}

static ssize_t inject(struct fid_ep *ep, const void *data, size_t bytes, fi_addr_t peer) {
  REQUIRE(bytes <= provider->inject_size);
  return tcp_msg.inject(ep, data, bytes, peer);
}

static ssize_t write_memory(struct fid_ep *ep, const struct fi_msg_rma *message, uint64_t flags) {
  if (IS("cxi") && flags & FI_REMOTE_CQ_DATA) return -FI_EBADFLAGS;
  use_context(message->context);
  /* The PE whose rank is $STAND_IN_LOSER is set up unlike the others, and fails its trial. */
  const char *loser = getenv("STAND_IN_LOSER");
  int loses_data = IS("opx") || (loser && strcmp(loser, getenv("PMI_RANK")) == 0);
  ssize_t status = tcp_rma.writemsg(ep, message, loses_data ? flags & ~FI_REMOTE_CQ_DATA : flags);
  if (status == 0 && flags & FI_REMOTE_CQ_DATA)
    LOG("write-data %s\n", message->desc[0] ? "registered" : "unregistered");
  return status;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context) {
  /* The real provider opens an endpoint of its own for each connection. */
  if (info->ep_attr->type != FI_EP_RDM) return tcp_domain.endpoint(domain, info, ep, context);
  /* Every peer is on this machine, and opx reaches those only through shared memory. */
  REQUIRE(!IS("opx") || info->caps & FI_LOCAL_COMM);
  int status = tcp_domain.endpoint(domain, tcp, ep, context);
  if (status) return status;
  TAKE_OVER((*ep)->msg, tcp_msg)->sendmsg = send_message;
  (*ep)->msg->inject = inject;
  TAKE_OVER((*ep)->rma, tcp_rma)->writemsg = write_memory;
  return 0;
}

/* A registration. cxi gives out its key only once it is bound to an endpoint and enabled. */
struct region {
  struct fid_mr public, *real;
  int is_bound;
};

static int close_region(struct fid *fid) {
  int status = fi_close(&((struct region *)fid)->real->fid);
  free(fid);
  return status;
}

static int bind_region(struct fid *fid, struct fid *ep, uint64_t flags) {
  REQUIRE(IS("cxi") && ep->fclass == FI_CLASS_EP && flags == 0);
  ((struct region *)fid)->is_bound = 1;
  return 0;
}

static int enable_region(struct fid *fid, int command, void *argument) {
  struct region *region = (struct region *)fid;
  REQUIRE(command == FI_ENABLE && !argument && region->is_bound);
  region->public.key = region->real->key;
  return 0;
}

static int register_memory(struct fid *domain, const void *start, size_t bytes, uint64_t access, uint64_t offset,
                           uint64_t key, uint64_t flags, struct fid_mr **mr, void *context) {
  static struct fi_ops ops = {
      .size = sizeof ops, .close = close_region, .bind = bind_region, .control = enable_region};
  struct region *region = calloc(1, sizeof *region);
  int status = tcp_mr.reg(domain, start, bytes, access, offset, key, flags, &region->real, context);
  if (status) return free(region), status;
  region->public = (struct fid_mr){.fid = {.fclass = FI_CLASS_MR, .ops = &ops}, .mem_desc = region};
  region->public.key = IS("cxi") ? FI_KEY_NOTAVAIL : region->real->key;
  *mr = &region->public;
  /* Only a request for a huge page touches the start of a symmetric region's last one this early. */
  unsigned char is_resident = 0;
  if (access & FI_REMOTE_READ) mincore((char *)start + bytes - HUGE_PAGE, 1, &is_resident);
  LOG("register %s\n", !(access & FI_REMOTE_READ) ? "private" : is_resident & 1 ? "huge" : "untouched");
  return 0;
}

static int insert(struct fid_av *av, const void *names, size_t count, fi_addr_t *handles, uint64_t flags,
                  void *context) {
  LOG("insert %zu\n", count);
  return tcp_av.insert(av, names, count, handles, flags, context);
}

static int open_addresses(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context) {
  int status = tcp_domain.av_open(domain, attr, av, context);
  if (status == 0) TAKE_OVER((*av)->ops, tcp_av)->insert = insert;
  return status;
}

static int open_queue(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context) {
  if (attr->wait_obj != FI_WAIT_NONE && (!IS("efa") || has_shm)) return -FI_ENOSYS;
  LOG("queue %zu %s\n", attr->size, attr->wait_obj == FI_WAIT_NONE ? "polled" : "waits");
  return tcp_domain.cq_open(domain, attr, cq, context);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context) {
  uint32_t api = info->fabric_attr->api_version;
  LOG("card %s\n", info->domain_attr->name);
  if (IS("efa")) {
    REQUIRE(strcmp(info->fabric_attr->name, "efa-direct") != 0);
    has_shm = (info->caps & FI_LOCAL_COMM) != 0;
    LOG("efa rdma=%d cache=%d shm=%d\n", api >= FI_VERSION(1, 18), !(info->domain_attr->mr_mode & FI_MR_LOCAL),
        has_shm);
  }
  int status = tcp_fabric.domain(fabric, tcp, domain, context);
  if (status) return status;
  TAKE_OVER((*domain)->mr, tcp_mr)->reg = register_memory;
  TAKE_OVER((*domain)->ops, tcp_domain)->endpoint = open_endpoint;
  (*domain)->ops->av_open = open_addresses;
  (*domain)->ops->cq_open = open_queue;
  return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
  if (!IS(attr->prov_name)) return real_fabric(attr, fabric, context);
  int status = real_fabric(tcp->fabric_attr, fabric, context);
  if (status == 0) TAKE_OVER((*fabric)->ops, tcp_fabric)->domain = open_domain;
  return status;
}

/* Puts a description of one card in front of `next`. */
static struct fi_info *offer(int card, const char *fabric, uint32_t api, const struct fi_info *hints,
                             struct fi_info *next) {
  struct fi_info *info = real_dupinfo(tcp);
  REQUIRE(asprintf(&info->domain_attr->name, provider->card_format, card) > 0);
  info->next = next;
  info->addr_format = FI_FORMAT_UNSPEC;
  info->mode = provider->mode;
  info->caps |= FI_LOCAL_COMM | FI_REMOTE_COMM;
  if (hints->caps & FI_REMOTE_COMM && !(hints->caps & FI_LOCAL_COMM)) info->caps &= ~FI_LOCAL_COMM;
  info->fabric_attr->prov_name = strdup(provider->name);
  info->fabric_attr->name = strdup(fabric);
  info->fabric_attr->api_version = api;
  info->domain_attr->mr_mode = provider->mr_mode | (IS("efa") ? hints->domain_attr->mr_mode & FI_MR_LOCAL : 0);
  info->domain_attr->cq_data_size = 4;
  info->tx_attr->inject_size = provider->inject_size;
  return info;
}

static int is_tcp_on_loopback(const struct fi_info *info) {
  const char *name = info->fabric_attr->prov_name;
  return (!strcmp(name, "net") || !strcmp(name, "tcp")) && !strcmp(info->domain_attr->name, "lo") &&
         info->addr_format == FI_SOCKADDR_IN;
}

int fi_getinfo(uint32_t api, const char *node, const char *service, uint64_t flags, const struct fi_info *hints,
               struct fi_info **list) {
  if (api > provider->version) return -FI_ENOSYS;
  int status = real_getinfo(FI_VERSION(1, 15), node, service, flags, hints, list);
  if (status || !hints) return status;
  for (struct fi_info *info = *list; info && !tcp; info = info->next)
    if (is_tcp_on_loopback(info)) tcp = real_dupinfo(info);
  REQUIRE(tcp && (hints->mode & provider->mode) == provider->mode);
  REQUIRE((hints->domain_attr->mr_mode & provider->mr_mode) == provider->mr_mode);
  tcp->domain_attr->mr_mode = provider->mr_mode & (FI_MR_VIRT_ADDR | FI_MR_PROV_KEY);
  for (int card = 3; card >= 0; card--) {
    *list = offer(card, provider->name, api, hints, *list);
    if (IS("efa") && hints->domain_attr->mr_mode & FI_MR_LOCAL) *list = offer(card, "efa-direct", api, hints, *list);
  }
  const char *variables[] = {"FI_OFI_RXM_USE_SRX", "FI_OFI_RXM_MSG_RX_SIZE", "FI_UNIVERSE_SIZE"};
  for (int index = 0; index < 3; index++)
    if (getenv(variables[index])) LOG("variable %s=%s\n", variables[index], getenv(variables[index]));
  return 0;
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return real_dupinfo(info); }

uint32_t fi_version(void) { return provider->version; }
