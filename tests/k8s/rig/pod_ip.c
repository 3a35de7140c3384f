/* Preloaded in containers, which share the host's network: a bind to "every address" gets the Pod's loopback address. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

static int pod_ip(void *address) {
    int file = open("/etc/pod-ip", O_RDONLY | O_CLOEXEC);
    int found = read(file, address, 4) == 4;
    close(file);
    return found;
}

int bind(int socket, const struct sockaddr *address, socklen_t size) {
    if (address->sa_family == AF_INET) {
        struct sockaddr_in own = *(const struct sockaddr_in *)address;
        if (own.sin_addr.s_addr == INADDR_ANY)
            return pod_ip(&own.sin_addr) ? syscall(SYS_bind, socket, &own, sizeof own) : -1;
    } else if (address->sa_family == AF_INET6) {
        struct sockaddr_in6 own = *(const struct sockaddr_in6 *)address;
        if (IN6_IS_ADDR_UNSPECIFIED(&own.sin6_addr)) {
            unsigned char *mapped = own.sin6_addr.s6_addr;
            mapped[10] = mapped[11] = 0xff;
            return pod_ip(mapped + 12) ? syscall(SYS_bind, socket, &own, sizeof own) : -1;
        }
    }
    return syscall(SYS_bind, socket, address, size);
}
