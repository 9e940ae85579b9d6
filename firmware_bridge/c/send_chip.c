/* Sends one chip to a daemon on this board, and prints the contact that comes of it.
 *
 *     cc send_chip.c -lzmq -o send_chip
 *     ./send_chip ipc:///var/lib/echosight/echosight.sock ping-0001
 *
 * Assumes a little-endian processor, and an id with no quotes or backslashes.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zmq.h>

#include "echosight_contact.h"

enum { SIDE = 64, HEADER_ROOM = 1024, TIMEOUT_MS = 20000 };

static uint8_t message[8 + HEADER_ROOM + SIDE * SIDE * 2 * sizeof(float)];

/* Speckle with one bright point, 10 pixels beyond the middle in range. */
static size_t build_message(const char *id) {
    static float pixels[SIDE][SIDE][2];
    for (int i = 0; i < SIDE * SIDE * 2; i++)
        pixels[i / 2 / SIDE][i / 2 % SIDE][i % 2] = (float)rand() / (float)RAND_MAX - 0.5f;
    pixels[31][41][0] = pixels[32][42][0] = pixels[31][42][1] = pixels[32][41][1] = 30.0f;
    uint32_t length = (uint32_t)snprintf(
        (char *)message + 8, HEADER_ROOM,
        "{\"type\":\"chip\",\"id\":\"%.200s\",\"rows\":%d,\"columns\":%d,\"dtype\":\"complex64\","
        "\"range_direction\":\"right\",\"pixel_spacing\":0.5,\"time\":1800000000,"
        "\"geometry\":{\"side\":\"starboard\",\"range_m\":45,\"navigation\":"
        "{\"latitude\":0,\"longitude\":10,\"heading_deg\":0,\"altitude_m\":30}}}",
        id, SIDE, SIDE);
    memcpy(message, "ESW\1", 4);
    memcpy(message + 4, &length, 4);
    memcpy(message + 8 + length, pixels, sizeof pixels);
    return 8 + length + sizeof pixels;
}

static void *connect_to(void *context, int kind, const char *address) {
    void *link = zmq_socket(context, kind);
    int timeout = TIMEOUT_MS, linger = 0;
    zmq_setsockopt(link, ZMQ_RCVTIMEO, &timeout, sizeof timeout);
    zmq_setsockopt(link, ZMQ_LINGER, &linger, sizeof linger);
    if (zmq_connect(link, address) != 0) {
        fprintf(stderr, "%s: %s\n", address, zmq_strerror(zmq_errno()));
        exit(2);
    }
    return link;
}

/* Waits for a publication on a topic. Returns its size. */
static size_t await(void *feed, const char *topic, void *body, size_t room) {
    for (;;) {
        char name[16] = {0};
        int size = zmq_recv(feed, name, sizeof name - 1, 0) < 0 ? -1 : zmq_recv(feed, body, room, 0);
        if (size < 0) {
            fprintf(stderr, "no %s came from the daemon\n", topic);
            exit(1);
        }
        if (strcmp(name, topic) == 0)
            return (size_t)size;
    }
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: %s ipc://SOCKET ID\n", argv[0]);
        return 2;
    }
    char address[256], reply[1024] = {0};
    uint8_t body[64];
    snprintf(address, sizeof address, "%s.pub", argv[1]);
    void *context = zmq_ctx_new();
    void *requests = connect_to(context, ZMQ_DEALER, argv[1]);
    void *feed = connect_to(context, ZMQ_SUB, address);
    zmq_setsockopt(feed, ZMQ_SUBSCRIBE, "", 0);
    await(feed, "health", body, sizeof body); /* Now the subscription is known to be live. */

    zmq_send(requests, message, build_message(argv[2]), 0);
    if (zmq_recv(requests, reply, sizeof reply - 1, 0) < 8 || !strstr(reply + 8, "\"status\":\"stored\"")) {
        fprintf(stderr, "not stored: %s\n", reply + 8);
        return 1;
    }
    echosight_contact contact;
    if (!echosight_contact_unpack(body, await(feed, "contact", body, sizeof body), &contact))
        return 1;
    printf("contact %u at %.7f %.7f, class %u, confidence %.2f\n", (unsigned)contact.sequence,
           contact.latitude_e7 / 1e7, contact.longitude_e7 / 1e7, (unsigned)contact.nearest_code,
           contact.confidence_255 / 255.0);
    zmq_close(requests);
    zmq_close(feed);
    zmq_ctx_term(context);
    return 0;
}
