/* EchoSight's contact record, version 1: 27 bytes, little-endian. C99, with no dependencies. */
#ifndef ECHOSIGHT_CONTACT_H
#define ECHOSIGHT_CONTACT_H

#include <stddef.h>
#include <stdint.h>

#define ECHOSIGHT_CONTACT_SIZE 27
#define ECHOSIGHT_CONTACT_VERSION 1

enum {
    ECHOSIGHT_NAMED = 1,    /* Clear for an unknown object; nearest_code is then only a hint. */
    ECHOSIGHT_LOCATED = 2,  /* The latitude and longitude are valid. */
    ECHOSIGHT_REFOCUSED = 4
};

typedef struct {
    uint8_t flags;
    uint32_t sequence;      /* Of the full result in the mission log. */
    uint32_t time_s;        /* Since 1970, or 0. */
    int32_t latitude_e7;
    int32_t longitude_e7;
    uint16_t nearest_code;  /* echosight_crc16 of the class's UTF-8 name. */
    uint8_t confidence_255; /* In that class. With no class (code 0), the detector's score. */
    uint16_t length_dm;     /* 0 where not measured. */
    uint16_t width_dm;
} echosight_contact;

/* CRC-16/CCITT-FALSE. */
static inline uint16_t echosight_crc16(const uint8_t *bytes, size_t count) {
    uint16_t crc = 0xFFFF;
    while (count--) {
        crc ^= (uint16_t)(*bytes++ << 8);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc;
}

static inline uint32_t echosight_read(const uint8_t *bytes, int count) {
    uint32_t value = 0;
    while (count--)
        value = value << 8 | bytes[count];
    return value;
}

/* Returns 1, or 0 if the size, the version or the checksum is wrong. */
static inline int echosight_contact_unpack(const uint8_t *bytes, size_t count, echosight_contact *out) {
    if (count != ECHOSIGHT_CONTACT_SIZE || bytes[0] != ECHOSIGHT_CONTACT_VERSION ||
        echosight_crc16(bytes, 25) != echosight_read(bytes + 25, 2))
        return 0;
    out->flags = bytes[1];
    out->sequence = echosight_read(bytes + 2, 4);
    out->time_s = echosight_read(bytes + 6, 4);
    out->latitude_e7 = (int32_t)echosight_read(bytes + 10, 4);
    out->longitude_e7 = (int32_t)echosight_read(bytes + 14, 4);
    out->nearest_code = (uint16_t)echosight_read(bytes + 18, 2);
    out->confidence_255 = bytes[20];
    out->length_dm = (uint16_t)echosight_read(bytes + 21, 2);
    out->width_dm = (uint16_t)echosight_read(bytes + 23, 2);
    return 1;
}

#endif
