package cuda

import "github.com/gradus-ml/gradus/internal/core/array"

func (m arithmetic) CountIDs(tally, ids buffer, limit int, ignore int64) {
	defer m.writing(tally)()
	m.launch("countIDs", 1, threadsFor(ids.Len()/8, 1024), tally, ids, ids.Len(), limit, ignore)
}

func (m arithmetic) Embed(y, table, ids buffer, width int) {
	defer m.writing(y)()
	m.launchEach("embed", y.Len(), y, table, ids, y.Len(), width, table.Len()/max(width, 1), table.DType() == array.BFloat16)
}

func (m arithmetic) EmbedGrad(dTable, dy, ids buffer, width int) {
	defer m.writing(dTable)()
	const columns = 8 * warp // that a warp takes
	m.launchThreads("embedGrad", ids.Len()*ceilDiv(width, columns)*warp, dTable, dy, ids, ids.Len(), width, dTable.Len()/max(width, 1))
}
