/* XLA's way in. The one attribute is a call_t. The operands are a token, the route if it is read,
 * and x. The results are a token, the route if it is written, and y. A call that tracks
 * use does both. */
#include "native.h"

#include <string.h>
#include <xla/ffi/api/c_api.h>

enum {
    MOST_FIELDS = 64
};

EXPORT XLA_FFI_Error *adjx_python_xla(XLA_FFI_CallFrame *frame);

static buffer_t view(const XLA_FFI_Buffer *buffer)
{
    static const uint8_t sizes[] = {
        [XLA_FFI_DataType_PRED] = 1, [XLA_FFI_DataType_S8] = 1,  [XLA_FFI_DataType_U8] = 1,
        [XLA_FFI_DataType_S16] = 2,  [XLA_FFI_DataType_U16] = 2, [XLA_FFI_DataType_S32] = 4,
        [XLA_FFI_DataType_U32] = 4,  [XLA_FFI_DataType_F32] = 4, [XLA_FFI_DataType_S64] = 8,
        [XLA_FFI_DataType_U64] = 8,  [XLA_FFI_DataType_F64] = 8, [XLA_FFI_DataType_C64] = 8,
        [XLA_FFI_DataType_C128] = 16};
    size_t bytes = sizes[buffer->dtype];
    for (int64_t axis = 0; axis < buffer->rank; axis++)
        bytes *= (size_t)buffer->dims[axis];
    return (buffer_t){buffer->data, bytes};
}

/* Returns how many follow the token and the route. */
static size_t view_all(void *const *buffers, int64_t count, bool has_route, buffer_t *views,
                       buffer_t *route)
{
    size_t viewed = 0;
    if (has_route)
        *route = view(buffers[1]);
    for (int64_t i = 1 + has_route; i < count && viewed < MOST_FIELDS; i++)
        views[viewed++] = view(buffers[i]);
    return viewed;
}

XLA_FFI_Error *adjx_python_xla(XLA_FFI_CallFrame *frame)
{
    if (frame->extension_start != NULL &&
        frame->extension_start->type == XLA_FFI_Extension_Metadata) {
        XLA_FFI_Metadata *const metadata =
            ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
        metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, NULL,
                                                      XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
        metadata->traits = 0;
        metadata->state_type_id = (XLA_FFI_TypeId){0};
        return NULL;
    }
    const call_t *const call = ((const XLA_FFI_Array *)frame->attrs.attrs[0])->data;
    buffer_t x[MOST_FIELDS];
    buffer_t y[MOST_FIELDS];
    buffer_t read = {NULL, 0};
    buffer_t written = {NULL, 0};
    y[0] = (buffer_t){NULL, 0};
    const size_t inputs = view_all(frame->args.args, frame->args.size,
                                   call->route == ROUTE_READ || call->tracks_use, x, &read);
    const size_t outputs = view_all(frame->rets.rets, frame->rets.size,
                                    call->route == ROUTE_WRITE || call->tracks_use, y, &written);
    if (written.data != NULL && read.data != NULL)
        memcpy(written.data, read.data, written.bytes);
    else if (written.data != NULL)
        memset(written.data, 0, written.bytes);
    const char *const failure = adjx_python_run(call, inputs > outputs ? inputs : outputs, x, y,
                                                written.data != NULL ? written.data : read.data);
    if (failure == NULL)
        return NULL;
    XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, NULL, failure,
                                       XLA_FFI_Error_Code_FAILED_PRECONDITION};
    return frame->api->XLA_FFI_Error_Create(&error);
}
